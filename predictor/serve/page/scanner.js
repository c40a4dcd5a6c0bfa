// Single-switch row-column scanning: one press selects the highlighted row, and a second the highlighted button.

import { activateButton, getItem } from "./buttons.js";

const MAX_CYCLE_COUNT = 4; // after this many cycles with no press, the scan is idle until the next press
const FIRST_STEP_FACTOR = 1.5; // the first step is longer, to give time to read new suggestions
const MIN_SLOW_STEP_MS = 2000; // the last cycle is slow, so that a user who set too fast a step can reach Slower
const DEBOUNCE_MS = 150; // longer than contact bounce, and shorter than an intentional second press

export class Scanner {
  isEnabled = false;
  isIdle = false;
  #page;
  #step = null; // { element, durationFactor, advance }, or an empty object while nothing is highlighted
  #isSlowCycle = false;
  #isSwitchDown = false;
  #lastSwitchEventMs = -Infinity;
  #timer;

  // `page` provides getRows(), getStepMs(), announce(text), onIdleChange(), and getPendingResponse(), which
  // returns a promise while suggestions are loading.
  constructor(page) {
    this.#page = page;
  }

  setEnabled(isEnabled) {
    if (isEnabled === this.isEnabled) return;
    this.isEnabled = isEnabled;
    this.restart();
  }

  // Clear the highlight, wait for any pending suggestions, and scan from the first row.
  async restart() {
    const waitingStep = {}; // a later restart replaces this step, which cancels the wait
    this.#isSlowCycle = false;
    this.#setIdle(false);
    this.#setStep(waitingStep);
    while (this.#step === waitingStep && this.#page.getPendingResponse()) await this.#page.getPendingResponse();
    if (this.isEnabled && this.#step === waitingStep) this.#startCycle(1);
  }

  // Freeze the highlight until `releaseSwitch`. Return false if this press is contact bounce.
  pressSwitch() {
    const isBounce = performance.now() - this.#lastSwitchEventMs < DEBOUNCE_MS;
    this.#setSwitchDown(true);
    return !isBounce;
  }

  releaseSwitch() {
    if (this.#isSwitchDown) this.#setSwitchDown(false);
  }

  // Enter the highlighted row, activate the highlighted button, or resume an idle scan.
  selectHighlighted() {
    const element = this.#step?.element;
    if (this.isIdle) return this.restart();
    if (!element) return;
    // A row's buttons are scanned once, so the user leaves a wrong row by not pressing.
    const isRow = !getItem(element);
    if (isRow) return this.#scanElements(findScannableButtons(element), FIRST_STEP_FACTOR, () => this.restart());
    const { repeatable, keepsHighlight } = getItem(element);
    const wasSlowCycle = this.#isSlowCycle; // activation may restart the scan, which resets this
    activateButton(element);
    if (!(repeatable || keepsHighlight) || getItem(element).disabled) return this.restart();
    this.#isSlowCycle = wasSlowCycle;
    this.#scanElements([element], FIRST_STEP_FACTOR, () => this.restart());
  }

  // Scan all the rows once. `cycleNumber` counts from 1.
  #startCycle(cycleNumber) {
    if (cycleNumber > MAX_CYCLE_COUNT) {
      this.#setStep({});
      return this.#setIdle(true);
    }
    this.#isSlowCycle = cycleNumber === MAX_CYCLE_COUNT;
    // A row with one scannable button is replaced by that button, which then needs only one press.
    const elements = this.#page.getRows().flatMap((row) => {
      const buttons = findScannableButtons(row);
      return buttons.length > 1 ? row : buttons;
    });
    this.#scanElements(elements, cycleNumber === 1 ? FIRST_STEP_FACTOR : 1, () => this.#startCycle(cycleNumber + 1));
  }

  // Highlight each element in turn, the first for `durationFactor` times the step time, then call `onComplete`.
  #scanElements([element, ...remaining], durationFactor, onComplete) {
    if (!element) return onComplete();
    this.#setStep({ element, durationFactor, advance: () => this.#scanElements(remaining, 1, onComplete) });
  }

  // Make `step` current: move the highlight to its element, announce that element, and restart the timer.
  #setStep(step) {
    const { element } = step;
    this.#step?.element?.classList.remove("highlighted");
    this.#step = step;
    this.#restartTimer();
    if (!element) return;
    element.classList.add("highlighted");
    element.scrollIntoView({ block: "nearest" });
    const items = (getItem(element) ? [element] : findScannableButtons(element)).map(getItem);
    this.#page.announce(items.map(({ ariaLabel, label }) => ariaLabel ?? label).join(", "));
  }

  #setIdle(isIdle) {
    if (isIdle === this.isIdle) return;
    this.isIdle = isIdle;
    this.#page.onIdleChange();
  }

  #setSwitchDown(isDown) {
    this.#isSwitchDown = isDown;
    this.#lastSwitchEventMs = performance.now();
    this.#restartTimer();
  }

  #restartTimer() {
    clearTimeout(this.#timer);
    if (this.#isSwitchDown || !this.#step?.advance) return;
    const configuredMs = this.#page.getStepMs();
    const stepMs = this.#isSlowCycle ? Math.max(MIN_SLOW_STEP_MS, 2 * configuredMs) : configuredMs;
    this.#timer = setTimeout(this.#step.advance, this.#step.durationFactor * stepMs);
  }
}

function findScannableButtons(rowElement) {
  return [...rowElement.querySelectorAll("button")].filter((button) => {
    const { disabled, directOnly, skipScan } = getItem(button);
    return !(disabled || directOnly || skipScan);
  });
}
