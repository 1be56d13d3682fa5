// A sortable and filterable table. Only the first rows become elements, so that a long table opens quickly.
const INITIAL_ROW_COUNT = 100;
const ROW_COUNT_INCREMENT = 500;
const NUMERIC_KINDS = ["number", "id", "bar"];
const collator = new Intl.Collator(document.documentElement.lang, { numeric: true });

class ReportTable {
  /** `onFilter` is called after a change of the filter, and `onSelect` with the element of a clicked row. */
  constructor(section, { onFilter, onSelect }) {
    Object.assign(this, pageData.tables[section.dataset.table]);
    this.stateName = `table${section.dataset.table}`;
    this.section = section;
    this.body = section.querySelector("tbody");
    this.form = section.querySelector("form");
    this.inputs = [...section.querySelectorAll("input, select")];
    this.moreButton = section.querySelector(".more");
    this.order = this.keys.map((_, index) => index);
    this.search = new TableSearch(this.columns, this.keys.length);
    this.rowLimit = INITIAL_ROW_COUNT;
    const barTexts = this.columns.flatMap(column => (column.kind === "bar" ? column.texts : []));
    this.maxBarValue = barTexts.reduce((max, text) => Math.max(max, Number(text)), 1);

    for (const select of section.querySelectorAll("select")) {
      const values = [...new Set(this.columns[select.dataset.column].texts)].filter(Boolean);
      for (const value of values.sort(collator.compare)) select.add(new Option(value, value));
      select.hidden = values.length < 2;
    }
    loadViewState(this.stateName)?.forEach((value, index) => this.restoreInput(this.inputs[index], value));
    this.form?.addEventListener("submit", event => event.preventDefault());
    this.form?.addEventListener("input", () => {
      this.applyFilter();
      onFilter();
      saveViewState(this.stateName, this.inputs.map(input => input.value));
    });
    for (const header of section.querySelectorAll(".scripted th"))
      header.addEventListener("click", () => this.sortRows(header));
    const selectRow = ({ target }) => {
      const row = target.closest("tr[data-key]");
      if (row) onSelect(row);
    };
    this.body.addEventListener("click", selectRow);
    this.body.addEventListener("keydown", event => {
      if (event.key === "Enter") selectRow(event);
    });
    this.moreButton.addEventListener("click", () => {
      this.rowLimit += ROW_COUNT_INCREMENT;
      this.renderRows();
    });
    this.applyFilter();
  }

  /** The page may have been rewritten since the value was stored, so an option may be missing. */
  restoreInput(input, value) {
    if (input && (!input.options || [...input.options].some(option => option.value === value))) input.value = value;
  }

  applyFilter() {
    const activeInputs = this.inputs.filter(input => input.value.trim());
    const conditions = activeInputs.map(input => {
      if (input.options) return index => this.columns[input.dataset.column].texts[index] === input.value;
      const matches = this.search.findRows(input.value);
      return index => !matches || matches.has(index);
    });
    this.visibleIndices = this.order.filter(index => conditions.every(isMatch => isMatch(index)));
    const countText = `${this.visibleIndices.length} / ${this.keys.length}`;
    const names = activeInputs.map(input => `${input.getAttribute("aria-label")}: ${input.value}`);
    this.filterDescription = names.length ? [...names, countText].join(" · ") : "";
    this.section.querySelector(".filter-description td").textContent = this.filterDescription;
    if (this.form) this.form.querySelector("output").textContent = countText;
    this.renderRows();
  }

  listHiddenKeys() {
    const visibleIndices = new Set(this.visibleIndices);
    return this.keys.filter((key, index) => key && !visibleIndices.has(index));
  }

  sortRows(header) {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const { kind, texts } = this.columns[header.cellIndex];
    const numbers = NUMERIC_KINDS.includes(kind) && texts.map(text => parseFloat(text.replace(",", ".")));
    const compareRows = numbers ? (a, b) => numbers[a] - numbers[b] : (a, b) => collator.compare(texts[a], texts[b]);
    this.order.sort((a, b) => !texts[a] - !texts[b] || sign * compareRows(a, b) || 0);
    for (const cell of header.parentElement.cells) cell.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    this.applyFilter();
  }

  renderRows(rowLimit = this.rowLimit) {
    const fragment = document.createDocumentFragment();
    for (const index of this.visibleIndices.slice(0, rowLimit)) fragment.append(this.createRow(index));
    this.body.replaceChildren(fragment);
    this.moreButton.hidden = this.visibleIndices.length <= rowLimit;
  }

  createRow(index) {
    const row = createElement("tr");
    for (const column of this.columns) {
      const content = column.visibility === "detail" ? [] : this.createCellContent(column, index);
      row.append(createElement("td", { className: `${column.kind} ${column.visibility}` }, ...content));
    }
    if (this.keys[index]) {
      row.dataset.key = this.keys[index];
      row.tabIndex = 0;
    }
    return row;
  }

  createCellContent({ kind, texts, attributes }, index) {
    const text = texts[index];
    if (!text) return [];
    if (kind === "photo") return [createPhoto(text)];
    if (kind === "link") return [createElement("a", { href: attributes[text] }, text)];
    if (kind === "tag") return [createElement("i", { style: `background:${attributes[text]}` }), text];
    if (kind !== "bar") return [text];
    const bar = createElement("i", { style: `width:${(100 * Number(text)) / this.maxBarValue}%` });
    return [createElement("div", {}, createElement("b", {}, text), createElement("span", {}, bar))];
  }
}
