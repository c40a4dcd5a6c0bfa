// Dwell selection, for gaze and head tracking: a button is activated when the pointer stays on it.

import { activateButton, getItem } from "./buttons.js";

const JITTER_RADIUS_PX = 30; // a tracker's noise around a steady gaze, which may cross a key's edge

export class DwellSelector {
  isEnabled = false;
  isPaused = false;
  // The current fixation, or null: { button, x, y, sampleCount, isConsumed, animation }. `x` and `y` are the
  // pointer's mean position since it reached `button`. A consumed fixation can no longer activate it.
  #fixation = null;
  #timer;
  #page;

  // `page` provides getStepMs(), which is the dwell time, and pauseButton, which stays active while paused.
  constructor(page) {
    this.#page = page;
    document.addEventListener("pointermove", (event) => this.isEnabled && this.#handlePointerMove(event));
    document.addEventListener("pointerdown", () => this.#consumeFixation());
    document.documentElement.addEventListener("pointerleave", () => this.#startFixation(null));
  }

  setEnabled(isEnabled) {
    if (isEnabled === this.isEnabled) return;
    this.isEnabled = isEnabled;
    this.isPaused = false;
    this.#startFixation(null);
  }

  // Restart the timer of a dwell in progress inside `rowElement`, so that a new label gets the full dwell time.
  restartWithin(rowElement) {
    const fixation = this.#fixation;
    if (fixation && !fixation.isConsumed && rowElement.contains(fixation.button)) this.#startFixation(fixation);
  }

  #handlePointerMove({ clientX: x, clientY: y, target, pointerType }) {
    if (pointerType === "touch") return;
    const fixation = this.#fixation;
    const button = target.closest("button");
    if (!fixation || (button !== fixation.button && Math.hypot(x - fixation.x, y - fixation.y) > JITTER_RADIUS_PX)) {
      return this.#startFixation(button && { button, x, y, sampleCount: 1 });
    }
    fixation.sampleCount += 1;
    fixation.x += (x - fixation.x) / fixation.sampleCount;
    fixation.y += (y - fixation.y) / fixation.sampleCount;
    // A slow drift, or a move between small keys, stays within the jitter radius and changes only the mean.
    const buttonAtMean = document.elementFromPoint(fixation.x, fixation.y)?.closest("button");
    if (buttonAtMean && buttonAtMean !== fixation.button && !fixation.isConsumed) {
      this.#startFixation({ button: buttonAtMean, x, y, sampleCount: 1 });
    }
  }

  // Replace the current fixation with `fixation`, which may be null, and start its timer and progress animation.
  #startFixation(fixation) {
    this.#consumeFixation();
    this.#fixation = fixation && { ...fixation, isConsumed: false };
    if (!fixation) return;
    const { directOnly, disabled } = getItem(fixation.button);
    if (directOnly || disabled || (this.isPaused && fixation.button !== this.#page.pauseButton)) return;
    const dwellMs = this.#page.getStepMs();
    this.#fixation.animation = fixation.button.animate({ backgroundSize: ["0% 100%", "100% 100%"] }, dwellMs);
    this.#timer = setTimeout(() => this.#activateFixatedButton(), dwellMs);
  }

  // Cancel the timer. The pointer must leave the button before it can activate that button again.
  #consumeFixation() {
    clearTimeout(this.#timer);
    this.#fixation?.animation?.cancel();
    if (this.#fixation) this.#fixation.isConsumed = true;
  }

  // Activate the button with the fixation's offset from its centre, in units of the button's width and height.
  #activateFixatedButton() {
    const { button, x, y } = this.#fixation;
    const { left, top, width, height } = button.getBoundingClientRect();
    this.#consumeFixation();
    if (width) activateButton(button, [(x - left) / width - 0.5, (y - top) / height - 0.5]);
  }
}
