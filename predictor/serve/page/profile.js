// The "My words" panel: a paginated view of the profile. Its top row acts on the text in the text box, which is
// quicker than paging to an entry far down a list.

import { callBackend } from "./backend.js";
import { language, t } from "./languages.js";

const ENTRIES_PER_PAGE = 4; // as many as fit on the smallest screen

const sortKeysByCount = (counts) => Object.keys(counts).sort((a, b) => counts[b] - counts[a]);
const buildEntries = (texts, ...actions) => texts.map((text) => ({ text, actions }));

// For each list's label, a function from a `list` response to the list's entries: { text, shortcut, actions }.
const LIST_BUILDERS = {
  Taught: ({ taught, allowed }) => [
    ...taught.map(({ text, shortcut }) => ({ text, shortcut, actions: ["Forget"] })),
    ...buildEntries(allowed, "Forget"),
  ],
  Words: ({ words, withheld }) => {
    const visibleWords = sortKeysByCount(words).filter((word) => !Object.hasOwn(withheld, word));
    return buildEntries(visibleWords, "Forget", "Block");
  },
  Messages: ({ messages, sentences }) =>
    buildEntries([...new Set([...sortKeysByCount(messages), ...sentences])], "Forget"),
  Withheld: ({ withheld }) => buildEntries(Object.keys(withheld), "Approve", "Forget"),
  Blocked: ({ blocked }) => buildEntries(blocked, "Unblock"),
};
// For each action's label, a function that sends its request.
const ACTION_HANDLERS = {
  Teach: (text) => callBackend("teach", { text }),
  Approve: (text) => callBackend("teach", { text }),
  Forget: (word) => callBackend("forget", { word, language: language.code }),
  Block: (word) => callBackend("block", { word, language: language.code }),
  Unblock: (word) => callBackend("unlist", { word }),
};
const FILTER_LABELS = { standard: "Standard filter", child: "Child filter", off: "No filter" };

export class ProfilePanel {
  #listing = null; // the last `list` response
  #listName; // a key of LIST_BUILDERS
  #firstEntryIndex;
  #textToConfirm; // the text whose Forget button is waiting for a second press
  #page;

  // `page` provides message, render(), onProfileChange(), showStatus(text) and showError(error).
  constructor(page) {
    this.#page = page;
  }

  // Load the profile once the promise `pendingLearning` has resolved. The panel opens on the Taught list, which
  // holds only what the user chose to store, because other people may see the screen.
  open(pendingLearning) {
    this.#listing = null;
    this.#showPage("Taught", 0);
    this.#reloadAfter(pendingLearning);
  }

  // Return the panel as rows of items for `renderRows`, or no rows until the profile has loaded.
  buildRows() {
    if (!this.#listing) return [];
    const { text, start, end } = this.#page.message.state;
    const typedText = (text.slice(start, end) || text).trim();
    const entries = LIST_BUILDERS[this.#listName](this.#listing);
    const pageCount = Math.ceil(entries.length / ENTRIES_PER_PAGE) || 1;
    const firstIndex = Math.min(this.#firstEntryIndex, (pageCount - 1) * ENTRIES_PER_PAGE);
    const buildPagingItem = (label, ariaLabel, targetIndex) => ({
      label,
      ariaLabel: t(ariaLabel),
      disabled: targetIndex < 0 || targetIndex >= entries.length,
      repeatable: true,
      onActivate: () => this.#showPage(this.#listName, targetIndex),
    });
    const { filter, learning } = this.#listing.settings;
    const buildSettingItem = (label, pressed, fields) => ({
      label: t(label),
      pressed,
      onActivate: () => this.#reloadAfter(callBackend("set", fields)),
    });
    return [
      ["Teach", "Forget", "Block"].map((action) => this.#buildActionItem(action, typedText, `${action} what is typed`)),
      Object.keys(LIST_BUILDERS).map((listName) => ({
        label: t(listName),
        pressed: listName === this.#listName,
        onActivate: () => this.#showPage(listName, 0),
      })),
      ...Array.from({ length: ENTRIES_PER_PAGE }, (_, index) => this.#buildEntryRow(entries[firstIndex + index])),
      [
        buildPagingItem("←", "Previous page", firstIndex - ENTRIES_PER_PAGE),
        { label: `${firstIndex / ENTRIES_PER_PAGE + 1} / ${pageCount}` },
        buildPagingItem("→", "Next page", firstIndex + ENTRIES_PER_PAGE),
      ],
      [
        ...Object.entries(FILTER_LABELS).map(([name, label]) =>
          buildSettingItem(label, name === filter, { filter: name }),
        ),
        buildSettingItem("Learning", learning, { learning: !learning }),
      ],
    ];
  }

  #buildEntryRow(entry) {
    if (!entry) return [];
    const { text, shortcut, actions } = entry;
    return [
      { label: shortcut ? `${shortcut} → ${text}` : text, className: "entry" },
      ...actions.map((action) => this.#buildActionItem(action, text)),
    ];
  }

  // Return the button that applies `action` to `text`. Forget cannot be undone, so it needs a second press.
  #buildActionItem(action, text, englishLabel = action) {
    const isConfirming = action === "Forget" && this.#textToConfirm === text;
    const needsConfirmation = action === "Forget" && !isConfirming;
    const label = t(isConfirming ? "Really forget?" : englishLabel);
    const requestConfirmation = () => {
      this.#textToConfirm = text;
      this.#page.render();
    };
    const runAction = () => this.#reloadAfter(ACTION_HANDLERS[action](text), `${t(action)}: ${text}`);
    return {
      label,
      ariaLabel: `${label} ${text}`.trim(),
      disabled: !text,
      keepsHighlight: needsConfirmation,
      onActivate: needsConfirmation ? requestConfirmation : runAction,
    };
  }

  #showPage(listName, firstEntryIndex) {
    this.#listName = listName;
    this.#firstEntryIndex = firstEntryIndex;
    this.#textToConfirm = null;
    this.#page.render();
  }

  // Wait for the promise `pendingChange`, fetch the listing again, and show `successText` or the error.
  async #reloadAfter(pendingChange, successText = "") {
    this.#textToConfirm = null;
    try {
      const response = await pendingChange;
      this.#listing = await callBackend("list", { language: language.code });
      let statusText = response?.found === false ? t("That was not stored.") : successText && `✓ ${successText}`;
      if (response?.kept?.length) statusText = t("Still under Taught: {}", response.kept.join(" | "));
      this.#page.showStatus(statusText);
    } catch (error) {
      this.#page.showError(error);
    }
    this.#page.onProfileChange();
  }
}
