"""Running an unchanged evaluator on all the data, and then on the data without each block, in one container.

The evaluator's usual paths are scratch volumes, which a shell script refills before each evaluation. The script follows
the plan that `blindrun_tasks.kinds.evaluator.blocks` defines, so the worker parses no participant's file.
"""

import shlex

from blindrun_runners.job import Job
from blindrun_runners.sandbox import contract

# Its variables start with an underscore, so that none overwrites one that is exported to the evaluator.
_SCRIPT = r"""
_clear() { rm -rf "$1"/* "$1"/.[!.]* "$1"/..?*; }
_fill() (
  export LC_ALL=C
  _plan=$_root/plan/$1 _index=0
  _clear "$2" && cp -R "$_root/$1/." "$2" && cd "$2" || exit
  [ -n "$3" ] || exit 0
  while read -r _format && IFS= read -r _name; do
    [ "$_format" = json ] && _first_comma='2s/^,//' || _first_comma=
    rm -f "./$_name" || exit
    sed "/^$3:/d;s/^[0-9]*://" "$_plan/tagged/$_index" > "./$_name" || exit
    [ -z "$_first_comma" ] || sed -i "$_first_comma" "./$_name" || exit
    _index=$((_index + 1))
  done < "$_plan/files"
  set -f
  IFS='
'
  [ ! -f "$_plan/remove/$3" ] || rm -f $(cat "$_plan/remove/$3")
)
_prepare() {
  _clear "$_output" && _fill truth "$_truth" "$1" && _fill run "$_run" "$1" && return
  echo "The jackknife could not copy the data. The image needs cat, cp, mkdir, rm and sed." >&2
  exit 1
}
_prepare ""
("$@") || exit
cp -R "$_output/." "$_root/output" || exit
[ ! -f "$_output/invalid_submission.txt" ] || exit 0
for _block in $(cat "$_root/plan/blocks"); do
  _prepare "$_block"
  if ! ("$@") > /tmp/.jackknife.log 2>&1 || [ -f "$_output/invalid_submission.txt" ]; then
    echo "The evaluator accepted all the items, but failed on a subset for the jackknife:" >&2
    cat /tmp/.jackknife.log "$_output/invalid_submission.txt" >&2 2> /dev/null
    exit 1
  fi
  mkdir -p "$_root/output/.jackknife/$_block" || exit
  for _result in $_results; do
    [ ! -f "$_output/$_result" ] || cp "$_output/$_result" "$_root/output/.jackknife/$_block" || exit
  done
done
"""
_RESULT_FILES = {"tira": "evaluation.prototext", "codabench": "scores.json scores.txt"}


def wrap_argv(job: Job, argv: list[str]) -> list[str]:
    """Return the argument list that runs the evaluator `argv` once for each subset in the plan of `job`."""
    assert job.convention is not None
    paths = contract.MOUNT_TARGETS[job.convention]
    variables = {
        "_root": contract.JACKKNIFE_PATH,
        "_truth": paths.inputs[0],
        "_run": paths.input_run,
        "_output": paths.outputs[0],
        "_results": _RESULT_FILES[job.convention],
    }
    assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return [contract.SHELL, "-c", assignments + _SCRIPT, "jackknife", *argv]
