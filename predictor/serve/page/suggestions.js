// Fetches the prediction for the current text, and retries while the backend is unavailable.

import { callBackend, UnavailableError } from "./backend.js";

export const SLOT_COUNT = 5;
export const RETRY_DELAY_MS = 2000;

// Group taps match many words, and longer words can displace a word that is already fully tapped. Further taps can
// still reach a longer word but not that one, so the page requests more candidates and weights complete words up.
const GROUP_CANDIDATE_COUNT = 12;
const COMPLETE_WORD_WEIGHT = 5; // about the cost of spelling the word out, relative to one more tap
const MIN_GROUP_TAPS_FOR_CORRECTIONS = 5; // with fewer taps, one typo would match nearly any word

// Return the fields of a `predict` request that depend on `message`.
// If `isScanning`, the user has seen and skipped the earlier suggestions for this word, so they are excluded.
export function buildMessageFields(message, isScanning) {
  const { taps, offered } = message.state;
  return {
    text: message.textBefore,
    after: message.textAfter,
    taps,
    phrases: true,
    limit: message.hasGroupTaps ? GROUP_CANDIDATE_COUNT : SLOT_COUNT,
    corrections: !message.hasGroupTaps || taps.length >= MIN_GROUP_TAPS_FOR_CORRECTIONS,
    exclude: isScanning ? offered : [],
  };
}

// Return `prediction` with at most SLOT_COUNT suggestions, reranked by COMPLETE_WORD_WEIGHT if more were requested.
function selectSuggestions(prediction, { limit, taps }) {
  if (limit === SLOT_COUNT) return prediction;
  const isComplete = (text) => text.slice(prediction.prefix.length).match(/\p{L}/gu)?.length === taps.length;
  const getScore = ({ text, probability }) => probability * (isComplete(text) ? COMPLETE_WORD_WEIGHT : 1);
  const suggestions = prediction.suggestions.sort((a, b) => getScore(b) - getScore(a)).slice(0, SLOT_COUNT);
  return { ...prediction, suggestions };
}

export class Suggestions {
  prediction = null; // the last response, which is stale while `pendingResponse` is set
  letterProbabilities = {}; // of the next character
  pendingResponse = null; // a promise that resolves when the latest request has settled
  error = null; // the error of the last request, if it failed
  latencyMs = 0;
  #request = null;
  #retryTimer;
  #onResponse;
  #onLetterProbabilities;

  // `onResponse(hasAvailabilityChanged)` is called when the latest request succeeds or fails, and
  // `onLetterProbabilities()` when `letterProbabilities` has been fetched.
  constructor({ onResponse, onLetterProbabilities }) {
    this.#onResponse = onResponse;
    this.#onLetterProbabilities = onLetterProbabilities;
  }

  get isOffline() {
    return this.error instanceof UnavailableError;
  }

  // Send the `predict` request `request` unless it equals the previous one. Return whether it was sent.
  requestPrediction(request) {
    if (JSON.stringify(request) === JSON.stringify(this.#request)) return false;
    this.#request = request;
    this.#sendRequest();
    return true;
  }

  // Fetch the probability of each character after `text`. Errors are ignored, because these only shade the keys.
  async fetchLetterProbabilities(text) {
    const request = this.#request;
    const { history, language } = request;
    const response = await callBackend("letters", { text, history, language }).catch(() => null);
    if (!response || request !== this.#request) return;
    this.letterProbabilities = response.letters;
    this.#onLetterProbabilities();
  }

  #sendRequest() {
    clearTimeout(this.#retryTimer);
    const startMs = performance.now();
    const storeResult = (prediction, error) => {
      if (this.pendingResponse !== pendingResponse) return; // a later request has superseded this one
      const wasOffline = this.isOffline;
      const latencyMs = performance.now() - startMs;
      Object.assign(this, { prediction, error, letterProbabilities: {}, pendingResponse: null, latencyMs });
      if (this.isOffline) this.#retryTimer = setTimeout(() => this.#sendRequest(), RETRY_DELAY_MS);
      this.#onResponse(wasOffline !== this.isOffline);
    };
    const request = this.#request;
    const pendingResponse = callBackend("predict", request).then(
      (prediction) => storeResult(selectSuggestions(prediction, request), null),
      (error) => storeResult(null, error),
    );
    this.pendingResponse = pendingResponse;
  }
}
