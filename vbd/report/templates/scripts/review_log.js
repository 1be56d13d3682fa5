// The reviewer's decisions: an undoable log that is kept in localStorage, and its export as review.csv.
// A verdict is `{label, isOpen}`. Its `label` is null for a rejected site, and `isOpen` is null if it was not decided.
const REVIEW_HEADER = ["id", "label", "score", "lon", "lat", "crop", "verdict"];

class ReviewLog {
  constructor({ rows, scanKey, revision }) {
    this.revision = revision;
    // All local files may share one localStorage, and a later scan may replace the file.
    this.storageKey = `vbd-review:${scanKey}:${location.pathname}`;
    this.scannedItems = rows.map(([id, label, score, lon, lat, x, y, origin, cropPath, photos, verdict]) => ({
      key: `site${id}`, id, label, score, lon, lat, x, y, origin, cropPath, photos,
      appliedVerdict: verdict && { label: verdict[0], isOpen: verdict[1] },
    }));
    this.isStorageAvailable = true;
    this.load();
  }

  /** Read the log. Entries that were saved from an earlier revision of the page have been applied since. */
  load() {
    let storedState;
    try {
      storedState = JSON.parse(localStorage.getItem(this.storageKey));
    } catch {
      this.isStorageAvailable = false;
    }
    this.state = storedState ?? { entries: [], withdrawnKeys: [], revision: this.revision, isSaved: true };
    if (this.state.revision !== this.revision) {
      const entries = this.state.entries.filter(entry => !entry.isSaved);
      const withdrawnKeys = this.state.isSaved ? [] : this.state.withdrawnKeys;
      this.state = { ...this.state, entries, withdrawnKeys, revision: this.revision };
    }
    this.replay();
  }

  store() {
    try {
      localStorage.setItem(this.storageKey, JSON.stringify(this.state));
    } catch {
      this.isStorageAvailable = false;
    }
    this.replay();
  }

  /** Derive `items`, with the added sites first, and `verdicts` from the entries. */
  replay() {
    const { entries } = this.state;
    this.verdicts = new Map(entries.map(entry => [entry.key, entry.verdict]));
    this.items = [...entries.filter(entry => entry.addedItem).map(entry => entry.addedItem).reverse(), ...this.scannedItems];
  }

  getVerdict(item) {
    return this.verdicts.get(item.key) ?? item.appliedVerdict;
  }

  append(entry) {
    this.state.entries.push(entry);
    this.state.isSaved = false;
    this.store();
  }

  setVerdict(item, verdict) {
    this.append({ key: item.key, verdict });
  }

  /** Add a missed site, and return its key. */
  addSite(label, [lon, lat], x, y) {
    const key = `added${Date.now()}-${this.state.entries.length}`;
    const position = { lon: Number(lon.toFixed(7)), lat: Number(lat.toFixed(7)), x, y };
    const addedItem = { key, id: null, label, score: null, ...position, origin: "added", cropPath: "", photos: [] };
    this.append({ key, verdict: { label, isOpen: null }, addedItem });
    return key;
  }

  /** Remove the last entry, and return its key. A verdict that is in a saved file is withdrawn by the next one. */
  undo() {
    const entry = this.state.entries.pop();
    if (!entry) return undefined;
    if (entry.isSaved) this.state.withdrawnKeys.push(entry.key);
    this.state.isSaved = !this.state.entries.length && !this.state.withdrawnKeys.length;
    this.store();
    return entry.key;
  }

  /** Return the rows that were decided on this page as CSV, and mark them as saved. */
  exportCsv() {
    const changedKeys = new Set([...this.verdicts.keys(), ...this.state.withdrawnKeys]);
    const rows = [];
    for (const item of this.items.filter(({ key }) => changedKeys.has(key))) {
      const verdict = this.getVerdict(item);
      const isAdded = item.id === null;
      if (isAdded && verdict.label === null) continue;
      const label = isAdded ? verdict.label : item.label;
      rows.push([item.id, label, item.score, item.lon, item.lat, item.cropPath, formatVerdict(verdict, label)]);
    }
    for (const entry of this.state.entries) entry.isSaved = true;
    this.state.isSaved = true;
    this.store();
    return `\ufeff${[REVIEW_HEADER, ...rows].map(row => `${row.map(formatCsvCell).join(",")}\r\n`).join("")}`;
  }
}

function formatVerdict(verdict, predictedLabel) {
  if (!verdict) return "unreviewed";
  if (verdict.label === null) return "rejected";
  const parts = verdict.label === predictedLabel ? [] : [verdict.label];
  if (verdict.isOpen !== null) parts.push(verdict.isOpen ? "open" : "covered");
  return parts.join("+") || "confirmed";
}

/** Quote a cell if needed. Text that a spreadsheet would evaluate is prefixed with an apostrophe. */
function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
