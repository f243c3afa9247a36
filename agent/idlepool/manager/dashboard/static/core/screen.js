// When the page is drawn again. Only what has changed is touched, so focus, scrolling and typing are left alone.

let paint = () => {};
let isDue = false;
let isHeldBack = false;

export function paintWith(painter) {
  paint = painter;
  redraw();
}

/** For what the reader has done. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = isHeldBack = false;
    const focused = document.activeElement;
    paint();
    showPause();
    // A row that moves in its table loses the focus.
    if (focused?.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
  });
}

/** For news, which waits while text is selected: it would change under the reader's hand. */
export function redrawPolitely() {
  if (hasSelection()) isHeldBack = true;
  else redraw();
}

function hasSelection() {
  const selection = getSelection();
  return !selection.isCollapsed && Boolean(document.querySelector("main")?.contains(selection.anchorNode));
}

function showPause() {
  document.body.classList.toggle("selecting", hasSelection());
}

document.addEventListener("selectionchange", () => {
  showPause();
  if (isHeldBack) redrawPolitely();
});
