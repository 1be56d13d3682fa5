// The review tab: a grid of crops, and a bar whose buttons and keys decide the current one and advance.
const TILES_PER_PAGE = 48;
const VERDICT_COLORS = { unreviewed: "#f29e0c", confirmed: "#1a9850", rejected: "#d7191c", candidate: "#7d8590" };

class ReviewTab {
  /** `map` is null if the page has none. */
  constructor(data, map) {
    this.element = document.getElementById("review");
    this.messages = this.element.dataset;
    this.classes = data.classes;
    this.classNames = new Map(data.classes.map((label, index) => [label, data.classNames[index]]));
    this.map = map;
    this.log = new ReviewLog(data);
    this.markers = new Map();
    this.tiles = new Map();
    this.currentIndex = Math.max(this.findUnreviewedIndex(0), 0);
    this.addButton = document.getElementById("add-site");
    this.addedClass = document.getElementById("added-class");
    this.isAdding = false;

    for (const button of this.element.querySelectorAll("[data-action]"))
      button.addEventListener("click", () => this.runAction(button.dataset));
    for (const button of this.element.querySelectorAll("[data-page-step]"))
      button.addEventListener("click", () => this.selectIndex(this.pageStart + button.dataset.pageStep * TILES_PER_PAGE));
    this.addButton?.addEventListener("click", () => this.setAdding(!this.isAdding));
    addEventListener("keydown", event => this.handleKey(event));
    addEventListener("storage", ({ key }) => {
      if (key !== this.log.storageKey) return;
      this.log.load();
      if (this.isActive) this.render();
    });
    addEventListener("beforeunload", event => {
      if (!this.log.isStorageAvailable && !this.log.state.isSaved) event.preventDefault();
    });
  }

  get isActive() {
    return !this.element.hidden;
  }

  get pageStart() {
    return this.currentIndex - (this.currentIndex % TILES_PER_PAGE);
  }

  findUnreviewedIndex(start) {
    return this.log.items.findIndex((item, index) => index >= start && !this.log.getVerdict(item));
  }

  handleKey(event) {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (!this.isActive || hasModifier || event.target.closest("input, select")) return;
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && !event.target.closest("#map")) this.selectIndex(this.currentIndex + step);
    const buttons = [...this.element.querySelectorAll("[data-action][data-key]")];
    // A held key would decide sites that nobody has seen.
    if (!event.repeat) buttons.find(button => button.dataset.key === event.key.toLowerCase())?.click();
  }

  runAction({ action, class: classIndex }) {
    if (action === "save") return this.saveFile();
    if (action === "undo") return this.selectKey(this.log.undo());
    const item = this.log.items[this.currentIndex];
    if (!item) return undefined;
    const previous = this.log.getVerdict(item);
    const label = previous?.label ?? item.label;
    const isOpen = previous?.isOpen ?? null;
    const verdicts = {
      confirm: { label, isOpen },
      reject: { label: null, isOpen: null },
      open: { label, isOpen: true },
      covered: { label, isOpen: false },
      class: { label: this.classes[classIndex], isOpen },
    };
    this.log.setVerdict(item, verdicts[action]);
    const nextIndex = this.findUnreviewedIndex(this.currentIndex + 1);
    return this.selectIndex(nextIndex < 0 ? this.currentIndex + 1 : nextIndex);
  }

  saveFile() {
    const url = URL.createObjectURL(new Blob([this.log.exportCsv()], { type: "text/csv" }));
    createElement("a", { href: url, download: "review.csv" }).click();
    this.render();
  }

  setAdding(isAdding) {
    this.isAdding = isAdding;
    this.addButton.setAttribute("aria-pressed", isAdding);
    this.addedClass.hidden = document.getElementById("add-hint").hidden = !isAdding;
    this.map.element.classList.toggle("adding", isAdding);
    if (isAdding) this.map.element.scrollIntoView({ block: "start" });
  }

  handleMapTap({ marker, x, y, isRepeat }) {
    if (isRepeat) return;
    if (this.isAdding) {
      this.log.addSite(this.classes[this.addedClass.selectedIndex], this.map.toLonLat(x, y), x, y);
      this.currentIndex = 0;
      this.render();
    } else if (marker) this.selectKey(marker.key);
  }

  selectKey(key) {
    const index = this.log.items.findIndex(item => item.key === key);
    this.selectIndex(index < 0 ? this.currentIndex : index);
  }

  selectIndex(index) {
    this.currentIndex = index;
    this.render();
    const tile = this.element.querySelector(".tile[aria-current=true]");
    if (!tile || this.isAdding) return;
    tile.style.scrollMarginBottom = `${document.getElementById("review-bar").offsetHeight + 12}px`;
    tile.scrollIntoView({ block: "nearest" });
  }

  getStatus(item) {
    const verdict = this.log.getVerdict(item);
    if (verdict) return verdict.label === null ? "rejected" : "confirmed";
    return item.origin === "candidate" ? "candidate" : "unreviewed";
  }

  /** Return the elements that name an item, and give its verdict or its score. */
  createCaption(item) {
    const verdict = this.log.getVerdict(item);
    const label = verdict?.label ?? item.label;
    const name = `${item.id ?? this.messages.added} · ${this.classNames.get(label) ?? label}`;
    const numberFormat = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
    const parts = [];
    if (verdict) {
      parts.push(this.messages[this.getStatus(item)]);
      if (verdict.isOpen !== null) parts.push(verdict.isOpen ? this.messages.open : this.messages.covered);
    } else {
      if (item.score !== null) parts.push(item.score.toLocaleString(document.documentElement.lang, numberFormat));
      if (item.origin === "candidate") parts.push(this.messages.candidate);
    }
    return [createElement("b", {}, name), createElement("span", {}, parts.join(" · "))];
  }

  /** Return an item's tile. Tiles are reused, so that their photos do not flicker and they keep the focus. */
  updateTile(item, isCurrent) {
    if (!this.tiles.has(item.key)) {
      const photo = createElement("span", { className: "photo" }, ...item.photos.slice(0, 1).map(createPhoto));
      const tile = createElement("button", {}, photo, createElement("span", { className: "caption" }));
      tile.dataset.key = item.key;
      tile.addEventListener("click", () => this.selectKey(item.key));
      this.tiles.set(item.key, tile);
    }
    const tile = this.tiles.get(item.key);
    tile.className = `tile ${this.getStatus(item)}`;
    tile.setAttribute("aria-current", isCurrent);
    tile.lastChild.replaceChildren(...this.createCaption(item));
    return tile;
  }

  render() {
    const { items, state } = this.log;
    this.currentIndex = Math.max(Math.min(this.currentIndex, items.length - 1), 0);
    const currentItem = items[this.currentIndex];
    const pageItems = items.slice(this.pageStart, this.pageStart + TILES_PER_PAGE);
    const tiles = pageItems.map(item => this.updateTile(item, item === currentItem));
    const grid = document.getElementById("review-grid");
    if (grid.children.length !== tiles.length || tiles.some((tile, index) => grid.children[index] !== tile))
      grid.replaceChildren(...tiles);
    const pages = document.getElementById("review-pages");
    pages.hidden = items.length <= TILES_PER_PAGE;
    pages.querySelector("span").textContent = `${this.pageStart + 1}–${this.pageStart + tiles.length} / ${items.length}`;

    document.getElementById("review-photos").replaceChildren(...(currentItem?.photos ?? []).map(createPhoto));
    document.getElementById("review-current").replaceChildren(...(currentItem ? this.createCaption(currentItem) : []));
    const reviewedCount = items.filter(item => this.log.getVerdict(item)).length;
    const progress = this.messages.progress.replace("{reviewed}", reviewedCount).replace("{count}", items.length);
    this.element.querySelector("output").textContent = progress;
    this.element.querySelector("[data-action=undo]").disabled = !state.entries.length;
    this.element.querySelector("[data-action=save]").disabled = !state.entries.length && !state.withdrawnKeys.length;
    document.getElementById("unsaved").hidden = state.isSaved;
    document.getElementById("storage-warning").hidden = this.log.isStorageAvailable;
    if (this.map) this.renderMap(currentItem);
  }

  renderMap(currentItem) {
    const markers = this.log.items.filter(item => item.x !== null).reverse().map(item => {
      if (!this.markers.has(item.key)) this.markers.set(item.key, { key: item.key, x: item.x, y: item.y });
      const marker = this.markers.get(item.key);
      marker.color = VERDICT_COLORS[this.getStatus(item)];
      return marker;
    });
    this.map.showMarkers(markers);
    this.map.highlight(this.markers.get(currentItem?.key));
  }
}
