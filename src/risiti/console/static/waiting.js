// Reloads only once there is news, so that a dropped connection never replaces the page with an error.
const { page, state } = document.currentScript.dataset;
let pause = 1000;

async function look() {
  try {
    const reply = await fetch(page, { signal: AbortSignal.timeout?.(15000) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const hasNews = reply.ok && fresh.querySelector("script[data-state]")?.dataset.state !== state;
    const field = document.querySelector("input:focus");
    const isTyping = field && field.value !== field.defaultValue;
    if (hasNews && !isTyping) return location.replace(page);
  } catch {
    // The next look will do.
  }
  pause = Math.min(pause * 1.05, 15000); // A payout can wait for hours.
  setTimeout(look, pause);
}
setTimeout(look, pause);
