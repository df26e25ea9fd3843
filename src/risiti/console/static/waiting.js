// Reloads only once there is news, so that a dropped connection never replaces the page with an error.
async function look() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout?.(15000) });
    if (reply.ok && !(await reply.text()).includes(" data-waiting>")) return location.reload();
  } catch {
    // The next look will do.
  }
  setTimeout(look, 2000);
}
setTimeout(look, 1000);
