// Progressive enhancement for every page: filters, focus on errors, local times, scrolling and copy buttons.
import "./poll.js";
import { formatTimes } from "./times.js";

function isEdited(control) {
  if (control.options) {
    const options = [...control.options];
    const defaults = options.filter((option) => option.defaultSelected);
    if (!defaults.length && !control.multiple) defaults.push(options[0]);
    return options.some((option) => option.selected !== defaults.includes(option));
  }
  return ["checkbox", "radio"].includes(control.type) ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

// A form that acts on the saved state of another form is not sent while that one has unsaved edits.
function hasUnsavedDependency(form) {
  const controls = document.getElementById(form.dataset.dependsOn ?? "")?.querySelectorAll("input, select, textarea");
  if (!controls) return false;
  const notice = form.querySelector("[data-unsaved-notice]");
  notice.hidden = ![...controls].some(isEdited);
  notice.focus();
  return !notice.hidden;
}

document.addEventListener("submit", (event) => {
  if (hasUnsavedDependency(event.target)) return event.preventDefault();
  const { busy: busyLabel } = { ...event.target.dataset, ...event.submitter?.dataset };
  if (busyLabel && event.submitter) event.submitter.textContent = busyLabel;
});

// A filter applies a choice made with a pointer at once. Each arrow key also fires "change", so keys need Enter.
for (const form of document.querySelectorAll("form[data-autosubmit]")) {
  let isKeyboardInput = false;
  form.addEventListener("pointerdown", () => (isKeyboardInput = false));
  form.addEventListener("keydown", (event) => {
    isKeyboardInput = event.key !== "Enter";
    const hasChanged = event.target.selectedOptions?.[0].defaultSelected === false;
    if (event.key === "Enter" && hasChanged) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  form.addEventListener("change", () => isKeyboardInput || form.requestSubmit());
}

// After Back, a browser restores the values with which a filter was left, although the page shows the earlier result.
for (const form of document.querySelectorAll("form:not([method=post])")) {
  form.autocomplete = "off";
  addEventListener("pageshow", ({ persisted }) => persisted && form.reset());
}

// A checkbox that shows a property of the option selected in another field.
document.addEventListener("change", ({ target: { dataset, form, value } }) => {
  if (dataset.checks) form.elements[dataset.checks].checked = dataset.checkedFor.split(" ").includes(value);
});

formatTimes(document);
for (const log of document.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
for (const block of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "copy", textContent: "Copy" });
  button.onclick = () => navigator.clipboard.writeText(block.textContent).then(() => (button.textContent = "Copied"));
  block.before(button);
}

// A rejected form can be far down its page. Focus its first error, or the field that the error describes.
const firstError = document.querySelector("main :is(.errorlist, .notice.error[role=alert]):not([hidden])");
if (firstError) {
  firstError.closest("details")?.setAttribute("open", "");
  const field = firstError.closest(".field, p:not(.notice)")?.querySelector("[aria-invalid=true]");
  (field ?? Object.assign(firstError, { tabIndex: -1 })).focus({ preventScroll: true });
  firstError.scrollIntoView({ block: "center" });
}

// On a narrow screen, the current tab and a table's sorted column can be outside their scrolling containers.
for (const tab of document.querySelectorAll(".tabs [aria-current]")) {
  const { left, width } = tab.getBoundingClientRect();
  tab.parentElement.scrollLeft += left + width / 2 - innerWidth / 2;
}
for (const header of document.querySelectorAll(".table th[aria-sort]")) {
  const container = header.closest(".table"), lastCell = header.nextElementSibling?.matches(".plot") ? header.nextElementSibling : header;
  container.scrollLeft += Math.max(0, Math.ceil(lastCell.getBoundingClientRect().right - container.getBoundingClientRect().right) + 1);
}
