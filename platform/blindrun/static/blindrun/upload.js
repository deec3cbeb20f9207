// Registers an archive's digest first, which records the submission time, and then uploads its bytes in chunks.
import { computeSha256 } from "./sha256.js";

const CHUNK_BYTES = 16 << 20;
const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

async function fetchJsonWithRetry(form, url, options = {}) {
  const headers = { Accept: "application/json", "X-CSRFToken": form.elements.csrfmiddlewaretoken.value };
  for (;;) {
    const response = await fetch(url, { ...options, headers }).catch(() => null);
    if (response?.status === 429) {
      const seconds = Number(response.headers.get("Retry-After")) || 5;
      showProgress(form, `Too many requests. Trying again in ${seconds} s…`);
      await sleep(seconds);
      continue;
    }
    if (response && ![502, 503, 504].includes(response.status)) {
      const body = await response.json().catch(() => ({ detail: "The site rejected the request. Reload the page and try again." }));
      if (response.ok && !body.detail) return body;
      throw new Error(body.detail);
    }
    showProgress(form, "The site cannot be reached. Trying again…");
    await sleep(2);
  }
}

function showProgress(form, message, fraction) {
  const container = form.querySelector("[data-progress]");
  container.hidden = !message;
  container.querySelector("span").textContent = message;
  if (fraction !== undefined) container.querySelector("progress").value = fraction;
}

async function submitArchive(form, file) {
  if (file.size > form.dataset.maxBytes) throw new Error(`The archive exceeds the limit of ${Math.floor(form.dataset.maxBytes / 2 ** 20)} MB.`);
  const digest = await computeSha256(file, (fraction) => showProgress(form, "Computing the archive's digest…", fraction));
  let submissionUrl = location.href;
  if (!form.dataset.resume) {
    const body = new FormData(form);
    body.delete("archive");
    body.set("sha256", digest);
    body.set("size", file.size);
    ({ url: submissionUrl } = await fetchJsonWithRetry(form, form.action, { method: "POST", body }));
    // If the archive is then rejected, sending the form again is a new request.
    form.elements.form_token.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  } else if (digest !== form.dataset.resume) {
    throw new Error("This is not the file that was submitted. Choose the same archive.");
  }
  const url = form.dataset.upload + digest;
  for (let state = await fetchJsonWithRetry(form, url); !state.ready; ) {
    const offset = state.received;
    const { uploading = "The submission time is recorded. Uploading…", checking = "Checking the image…" } = form.dataset;
    const message = offset + CHUNK_BYTES < file.size ? uploading : checking;
    showProgress(form, message, offset / file.size);
    state = await fetchJsonWithRetry(form, `${url}?offset=${offset}`, { method: "PUT", body: file.slice(offset, offset + CHUNK_BYTES) });
    if (!state.ready && state.received === offset) await sleep(1);
  }
  return submissionUrl;
}

for (const form of document.querySelectorAll("form[data-upload]")) {
  form.addEventListener("submit", async (event) => {
    const [file] = form.elements.archive.files;
    if (!file) return;
    event.preventDefault();
    const errorNotice = form.querySelector("[data-error]"), button = form.querySelector("button");
    errorNotice.hidden = button.disabled = true;
    onbeforeunload = (unloadEvent) => unloadEvent.preventDefault();
    try {
      const submissionUrl = await submitArchive(form, file).finally(() => (onbeforeunload = null));
      location.assign(submissionUrl);
    } catch (error) {
      errorNotice.textContent = error.message;
      errorNotice.hidden = button.disabled = false;
      showProgress(form, "");
      Object.assign(errorNotice, { tabIndex: -1 }).focus();
    }
  });
}
