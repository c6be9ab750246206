const REFRESH_INTERVAL_MS = 10000;
const errorBanner = document.getElementById("lost");
const getControls = (section) => [...section.querySelectorAll("a, summary")];
const getControlKey = (control) => control.getAttribute("href") ?? control.parentElement.id;

// Replaces a section that has changed, keeping what the reader has opened, focused or selected.
function replaceSection(section, updated) {
  for (const { id } of section.querySelectorAll("details[open]")) updated.querySelector(`#${id}`)?.setAttribute("open", "");
  const selection = getSelection();
  if (section.isEqualNode(updated) || (!selection.isCollapsed && section.contains(selection.anchorNode))) return;
  const focused = getControls(section).find((control) => control === document.activeElement);
  section.replaceWith(updated);
  if (focused) getControls(updated).find((control) => getControlKey(control) === getControlKey(focused))?.focus({ preventScroll: true });
}

async function refresh() {
  let error = "";
  try {
    const response = await fetch("/", { signal: AbortSignal.timeout(3 * REFRESH_INTERVAL_MS) });
    const text = await response.text();
    if (response.ok) {
      const page = new DOMParser().parseFromString(text, "text/html");
      document.title = page.title;
      for (const section of document.querySelectorAll("[data-live]")) replaceSection(section, page.getElementById(section.id));
    } else {
      error = text;
    }
  } catch {
    error = "loop cockpit does not answer";
  }
  const message = error && `This page is no longer current: ${error}`;
  if (errorBanner.textContent !== message) errorBanner.textContent = message;
  errorBanner.hidden = !error;
}

// A hidden tab sends no requests.
const refreshIfVisible = () => document.hidden || refresh();
setInterval(refreshIfVisible, REFRESH_INTERVAL_MS);
document.addEventListener("visibilitychange", refreshIfVisible);
