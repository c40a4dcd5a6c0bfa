// The conversation's turns, and the queue of messages for the backend to learn.
//
// A spoken message is one turn, however often it is edited and spoken again. Its last spoken text is learned
// once, after it has left the text box. A message that was ever in the text box in private mode is never a turn.

import { callBackend, UnavailableError } from "./backend.js";
import { language } from "./languages.js";

const MAX_TURN_COUNT = 20; // more than fit in the model's context window
const IDLE_TIMEOUT_MS = 20 * 60_000; // well over the time that a slow user needs for one message

const toHistoryTurn = ({ speaker, text }) => ({ speaker, text });
// Not crypto.randomUUID, which a page that is served over plain HTTP beyond loopback lacks.
const createRequestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export class Conversation {
  // Oldest first. Each has { speaker, text }. The user's also have { id, language, finished }, where `id` is the
  // message's ID and `finished` means queued for learning. The partner's also have { private }.
  turns;
  #learnQueue; // the { text, language, history, message_id } that the backend has not yet acknowledged
  #lastActivityMs;
  #privateMessageIds = new Set();

  // `savedState` is a result of `toJSON`, or null.
  constructor(savedState) {
    this.turns = savedState?.turns ?? [];
    this.#learnQueue = savedState?.unlearned ?? [];
    this.#lastActivityMs = savedState?.activeAt ?? Date.now();
  }

  // Return the state for session storage. Its property names, and those of the turns, are a stored format.
  toJSON() {
    const removePrivateTurns = (turns) => turns.filter((turn) => !turn.private);
    const unlearned = this.#learnQueue.map((item) => ({ ...item, history: removePrivateTurns(item.history ?? []) }));
    return { turns: removePrivateTurns(this.turns), unlearned, activeAt: this.#lastActivityMs };
  }

  get isExpired() {
    return Date.now() - this.#lastActivityMs > IDLE_TIMEOUT_MS;
  }

  recordActivity() {
    this.#lastActivityMs = Date.now();
  }

  // Return the text of message `messageId` as last spoken, or undefined if it is not a turn.
  getSpokenText(messageId) {
    return this.turns.find((turn) => turn.id === messageId)?.text;
  }

  // Return the `history` field for a request about message `messageId`.
  // That message's own turn is omitted, because the model would only predict it again.
  getHistory(messageId) {
    return this.turns.filter((turn) => !messageId || turn.id !== messageId).map(toHistoryTurn);
  }

  // Add or update the turn of message `messageId`, unless that message is private.
  recordUserTurn(messageId, text) {
    if (this.isPrivate(messageId)) return;
    const turn = this.turns.find((turn) => turn.id === messageId);
    if (turn) turn.text = text;
    else this.#appendTurn({ speaker: "me", text, id: messageId, language: language.code, finished: false });
  }

  // Add a turn of the partner's. If `isPrivate`, it is displayed but not saved to storage.
  recordPartnerTurn(text, isPrivate) {
    this.#appendTurn({ speaker: "partner", text, private: isPrivate });
  }

  isPrivate(messageId) {
    return this.#privateMessageIds.has(messageId);
  }

  // Mark message `messageId` as permanently private, and remove its turn.
  markPrivate(messageId) {
    this.#privateMessageIds.add(messageId);
    this.turns = this.turns.filter((turn) => turn.id !== messageId);
  }

  // Queue every unfinished turn for learning, except that of `currentMessageId`, which may be null.
  finishTurns(currentMessageId) {
    for (const turn of this.turns.filter((turn) => turn.finished === false && turn.id !== currentMessageId)) {
      turn.finished = true;
      // The history lets the backend withhold the answer to a request for a password. The ID makes a retry safe.
      const history = this.turns.slice(0, this.turns.indexOf(turn));
      this.#learnQueue.push({ text: turn.text, language: turn.language, history, message_id: createRequestId() });
    }
  }

  // Finish and remove every turn, except an unfinished one for `currentMessageId`.
  restart(currentMessageId) {
    this.finishTurns(currentMessageId);
    this.turns = this.turns.filter((turn) => turn.finished === false);
    this.recordActivity();
  }

  // Send the queued messages one at a time. The order matters, because a credential keyword in one message also
  // redacts the next. After an error the unsent messages are queued again, with the failed one if it can be retried.
  async flushLearnQueue() {
    const messages = this.#learnQueue.splice(0);
    for (const [index, message] of messages.entries()) {
      try {
        await callBackend("learn", { ...message, history: message.history?.map(toHistoryTurn) }, { keepalive: true });
      } catch (error) {
        this.#learnQueue.unshift(...messages.slice(error instanceof UnavailableError ? index : index + 1));
        throw error;
      }
    }
  }

  #appendTurn(turn) {
    this.turns = [...this.turns.slice(1 - MAX_TURN_COUNT), turn];
    this.recordActivity();
  }
}
