// Conveniences on top of ordinary links and forms. Every page works without them.

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 1000;

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// Files: a form is sent from here, so that the chosen file can stay in it after a refusal.

on("dragover", ".drop", (zone, event) => {
  event.preventDefault();
  zone.classList.add("over");
});

on("dragleave", ".drop", (zone) => zone.classList.remove("over"));

on("drop", ".drop", (zone, event) => {
  event.preventDefault();
  zone.classList.remove("over");
  const input = zone.querySelector("input");
  input.files = event.dataTransfer.files;
  input.form.requestSubmit();
});

on("submit", "form[enctype]", async (form, event) => {
  event.preventDefault();
  const button = form.querySelector("button.primary");
  const progress = form.querySelector("progress");
  const status = form.querySelector("[role=status]");
  if (button.disabled) return;
  button.disabled = true;
  progress.hidden = false;
  status.textContent = "";
  try {
    const reply = await fetch(form.action, { method: "POST", body: new FormData(form) });
    if (reply.redirected) {
      location.assign(reply.url);
    } else if (reply.headers.has("content-disposition")) {
      status.textContent = await save(reply);
      document.querySelector(".problem")?.remove();
    } else {
      show(await reply.text(), form.querySelector("input[type=file]"));
    }
  } catch {
    status.textContent = "The file could not be sent. If it has changed, choose it again.";
  } finally {
    button.disabled = false;
    progress.hidden = true;
  }
});

async function save(reply) {
  const link = document.createElement("a");
  link.download = decodeURIComponent(reply.headers.get("content-disposition").split("''")[1]);
  link.href = URL.createObjectURL(await reply.blob());
  link.click();
  URL.revokeObjectURL(link.href);
  return `Saved as ${link.download}. ${decodeURIComponent(reply.headers.get("statserve-messages") ?? "")}`;
}

function show(html, fileInput) {
  const main = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  document.querySelector("main").replaceWith(main);
  main.querySelector("input[type=file]")?.replaceWith(fileInput);
  main.querySelector("[autofocus]")?.focus();
  showLocalTimes();
}

// A method's settings follow the choice of method.

function showSettings(select) {
  for (const settings of select.parentElement.querySelectorAll("[data-kind]")) {
    settings.hidden = settings.dataset.kind !== select.value;
  }
}

on("change", ".method > select", showSettings);
addEventListener("pageshow", () => document.querySelectorAll(".method > select").forEach(showSettings));

// The clipboard exists only over HTTPS and on localhost. Elsewhere the text is left selected.

on("click", ".copyable button", async (button) => {
  const code = button.parentElement.querySelector("pre");
  getSelection().selectAllChildren(code);
  await navigator.clipboard?.writeText(code.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
});

// A job's page follows it, and loads again once it has ended.

async function follow(panel) {
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(1.2 * pause, LONGEST_PAUSE_MS)) {
    await new Promise((resume) => setTimeout(resume, pause));
    const reply = await fetch(panel.dataset.follows).catch(() => null);
    if (!reply || reply.status >= 500) continue; // the server may be starting again
    if (!reply.ok || reply.redirected) return location.reload();
    const job = await reply.json();
    if (job.finished_at) return location.reload();
    const { done, total } = job.progress;
    if (done) Object.assign(panel.querySelector("progress"), { max: total, value: done });
    if (job.status === "running") {
      panel.querySelector("[role=status]").textContent = done ? `${Math.floor((100 * done) / total)}% done` : "Working…";
    }
  }
}

document.querySelectorAll("[data-follows]").forEach(follow);

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

showLocalTimes();
