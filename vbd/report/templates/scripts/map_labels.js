// Greedy placement of a map's labels, so that none covers another label or a marker.
const LABEL_GRID_PX = 4;
const LABEL_HEIGHT_PX = 13;
const LABEL_CHARACTER_PX = 7;
const LABEL_GAPS_PX = [8, 20, 34];
const LABEL_DIRECTIONS = [[1, 0], [-1, 0], [0, -1], [0, 1], [0.8, -0.8], [0.8, 0.8], [-0.8, -0.8], [-0.8, 0.8]];

class LabelLayout {
  constructor(map) {
    this.map = map;
    this.size = map.getSize();
    this.occupiedCells = new Set();
    this.layers = [];
  }

  /** Return the grid cells of a rectangle, or null if it is not entirely on the map. */
  listCells(center, width, height) {
    const [left, top] = [center.x - width / 2, center.y - height / 2];
    if (left < 0 || top < 0 || left + width > this.size.x || top + height > this.size.y) return null;
    const cells = [];
    for (let column = Math.round(left / LABEL_GRID_PX); column * LABEL_GRID_PX < left + width - 1; column++)
      for (let row = Math.round(top / LABEL_GRID_PX); row * LABEL_GRID_PX < top + height - 1; row++)
        cells.push(column * 10000 + row);
    return cells;
  }

  reserveMarker(latLng) {
    for (const cell of this.listCells(this.map.latLngToContainerPoint(latLng), 8, 8) ?? []) this.occupiedCells.add(cell);
  }

  /** Add a label at a pixel position if that space is free, and return whether it was. */
  addLabel(text, center, className) {
    const width = LABEL_CHARACTER_PX * text.length + 4;
    const cells = this.listCells(center, width, LABEL_HEIGHT_PX);
    if (!cells || cells.some(cell => this.occupiedCells.has(cell))) return false;
    for (const cell of cells) this.occupiedCells.add(cell);
    const icon = L.divIcon({ html: createElement("span", {}, text), className, iconSize: [width, LABEL_HEIGHT_PX] });
    this.layers.push(L.marker(this.map.containerPointToLatLng(center), { icon, interactive: false, keyboard: false }));
    return true;
  }

  /** Add a label near a marker, with a leader line unless it is adjacent. Return whether there was room. */
  addMarkerLabel(text, latLng) {
    const origin = this.map.latLngToContainerPoint(latLng);
    const halfWidth = (LABEL_CHARACTER_PX * text.length + 4) / 2;
    for (const gap of LABEL_GAPS_PX)
      for (const [dx, dy] of LABEL_DIRECTIONS) {
        const center = origin.add([dx * (gap + halfWidth), dy * (gap + LABEL_HEIGHT_PX / 2)]);
        if (!this.addLabel(text, center, "marker-label")) continue;
        if (gap > LABEL_GAPS_PX[0]) {
          const style = { color: "white", weight: 1, interactive: false };
          this.layers.push(L.polyline([latLng, this.map.containerPointToLatLng(center)], style));
        }
        return true;
      }
    return false;
  }

  /** Add a label on or near a point of an area, if there is room. */
  addAreaLabel(text, latLng) {
    const origin = this.map.latLngToContainerPoint(latLng);
    [0, -16, 16, -32, 32].some(offset => this.addLabel(text, origin.add([0, offset]), "area-label"));
  }
}
