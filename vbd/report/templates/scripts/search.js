// The search of a table.

/** Return the words of a text, in lowercase and without accents, each with a space before and after it. */
function normalizeWords(text) {
  const words = text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().match(/-?\d+[.,]\d+|[\p{L}\p{N}]+/gu);
  return words ? ` ${words.join(" ")} ` : "";
}

class TableSearch {
  constructor(columns, rowCount) {
    this.columns = columns;
    this.indices = Array.from({ length: rowCount }, (_, index) => index);
    this.normalizedTexts = new Map();
  }

  /** Return the normalized text of each row's cells of these kinds. */
  getRowTexts(...kinds) {
    const cacheKey = kinds.join();
    if (!this.normalizedTexts.has(cacheKey)) {
      const columns = this.columns.filter(column => kinds.includes(column.kind));
      const wordsByText = new Map();
      const getWords = text => wordsByText.get(text) ?? wordsByText.set(text, normalizeWords(text)).get(text);
      const joinCells = index => columns.map(column => getWords(column.texts[index])).join("|");
      this.normalizedTexts.set(cacheKey, this.indices.map(joinCells));
    }
    return this.normalizedTexts.get(cacheKey);
  }

  /**
   * Return the set of rows that the strictest matching rule finds, or null for an empty query.
   * A number matches only a whole number, and a word matches the start of a word: "covered" is not in "uncovered".
   */
  findRows(query) {
    const phrase = normalizeWords(query);
    if (!phrase) return null;
    const words = phrase.trim().split(" ");
    const terms = words.map(word => (/^\d+$/.test(word) ? ` ${word} ` : ` ${word}`));
    const textKinds = ["id", "text", "tag", "link"];
    const rules = [
      [["id"], text => text === phrase],
      [textKinds, text => text.includes(phrase)],
      [textKinds, text => terms.every(term => text.includes(term))],
      [[...textKinds, "number", "bar", "position"], text => terms.every(term => text.includes(term))],
      // Names may be compounds, such as "watertank". Tags are left out, as they come in opposite pairs.
      [["text"], text => !/\d/.test(phrase) && words.every(word => text.includes(word))],
    ];
    for (const [kinds, isMatch] of rules) {
      const texts = this.getRowTexts(...kinds);
      const matches = this.indices.filter(index => isMatch(texts[index]));
      if (matches.length) return new Set(matches);
    }
    return new Set();
  }
}
