// The card with the details of a selection. It opens below its row, or at the map, so it never covers the list.
const SITE_INSET_ZOOM = 18;
const CELL_INSET_ZOOM = 12;
const LINK_DELAY_MS = 500;

class Card {
  constructor(onClose) {
    this.element = document.getElementById("card");
    this.inset = document.getElementById("inset");
    this.directions = this.element.querySelector(".directions");
    this.row = createElement("tr", { className: "card-row" }, createElement("td"));
    this.element.querySelector(".close").addEventListener("click", onClose);
    // The second tap of a double tap may land on a link that the first one has just revealed.
    this.directions.addEventListener("click", event => {
      if (event.timeStamp - this.openTime < LINK_DELAY_MS) event.preventDefault();
    });
  }

  hide() {
    this.element.hidden = true;
    this.row.remove();
    document.body.append(this.element);
    document.querySelector("tr.selected")?.classList.remove("selected");
  }

  /** Show `[title, ...nodes]` entries at the map. `position` is "LAT, LON", or empty. */
  showAtMap(content) {
    this.hide();
    document.getElementById("map-card").append(this.element);
    this.fill(content);
    this.element.scrollIntoView({ block: "nearest" });
  }

  /** Show the entries below a table row, with a small map around `marker`, if there is one. */
  showBelowRow(row, content, marker) {
    const rowTop = row.getBoundingClientRect().top;
    this.hide();
    row.classList.add("selected");
    this.row.cells[0].colSpan = row.cells.length;
    this.row.cells[0].append(this.element);
    row.after(this.row);
    this.fill(content);
    if (marker) this.showInset(marker);
    scrollBy(0, row.getBoundingClientRect().top - rowTop);
    this.element.scrollIntoView({ block: "nearest" });
  }

  fill({ entries, photos = [], position }) {
    const terms = entries.flatMap(([title, ...nodes]) => [createElement("dt", {}, title), createElement("dd", {}, ...nodes)]);
    this.element.querySelector("dl").replaceChildren(...terms);
    this.element.querySelector(".photos").replaceChildren(...photos);
    this.directions.hidden = !position;
    const [lat, lon] = position.split(", ");
    for (const link of this.directions.querySelectorAll("a"))
      link.href = link.dataset.href.replace("{lat}", lat).replace("{lon}", lon);
    this.inset.hidden = true;
    this.element.hidden = false;
    this.openTime = performance.now();
  }

  showInset(marker) {
    this.inset.hidden = false;
    const gestures = { dragging: false, scrollWheelZoom: false, touchZoom: false, keyboard: false };
    this.insetMap ??= createLeafletMap(this.inset, pageData.map, gestures);
    const zoom = pageData.map.cellFields.length ? CELL_INSET_ZOOM : SITE_INSET_ZOOM;
    this.insetMap.invalidateSize({ animate: false }).setView(toLatLng(marker.x, marker.y), zoom, { animate: false });
    this.insetHighlight?.remove();
    this.insetHighlight = createHighlight(marker).addTo(this.insetMap);
  }
}

/** Return the content of the card of a table's row. */
function describeRow(table, index) {
  const columns = table.columns.filter(column => column.texts[index]);
  return {
    entries: columns
      .filter(column => column.kind !== "photo")
      .map(column => [column.title, ...table.createCellContent(column, index)]),
    photos: columns.filter(column => column.kind === "photo").map(column => createPhoto(column.texts[index])),
    position: columns.find(column => column.kind === "position")?.texts[index] ?? "",
  };
}
