// The buttons are hidden until this runs. Without script, one tap selects the text.
for (const button of document.querySelectorAll(".copyable button")) {
  const text = button.previousElementSibling;
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    // A page that is not on https has no navigator.clipboard.
    const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
    button.textContent = copied || document.execCommand("copy") ? "Copied" : "Copy it by hand";
    setTimeout(() => (button.textContent = "Copy"), 3000);
  });
}
