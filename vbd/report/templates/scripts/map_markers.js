// The markers of the map. Those in view are Leaflet circles, or dots on canvas tiles if there are too many for that.
const MAX_CIRCLES = 1000;
const MAX_LARGE_CIRCLES = 150;
const DOT_PX = 3;

function selectMarkersInBounds(markers, bounds) {
  const [left, right, top, bottom] = [bounds.getWest(), bounds.getEast(), -bounds.getNorth(), -bounds.getSouth()];
  return markers.filter(({ x, y }) => x >= left && x <= right && y >= top && y <= bottom);
}

class MarkerLayer {
  constructor(map) {
    this.map = map;
    this.markers = [];
    this.circles = new Map();
    this.dots = L.gridLayer({ pane: "markerPane", className: "dots", maxZoom: MAX_ZOOM, updateWhenIdle: true });
    this.dots.createTile = coordinates => this.drawDots(coordinates);
    map.on("moveend", () => this.update());
  }

  /** A marker object that was shown before keeps its circle, even if its color has changed. */
  setMarkers(markers) {
    this.markers = markers;
    this.dots.remove();
    this.update();
  }

  update() {
    const nearbyMarkers = selectMarkersInBounds(this.markers, this.map.getBounds().pad(0.1));
    const useDots = nearbyMarkers.length > MAX_CIRCLES;
    this.map[useDots ? "addLayer" : "removeLayer"](this.dots);
    const circleMarkers = new Set(useDots ? [] : nearbyMarkers);
    for (const [marker, circle] of this.circles) {
      if (circleMarkers.has(marker)) continue;
      circle.remove();
      this.circles.delete(marker);
    }
    for (const marker of circleMarkers) {
      const style = { fillColor: marker.color, radius: circleMarkers.size > MAX_LARGE_CIRCLES || !marker.key ? 4 : 6 };
      const circle = this.circles.get(marker);
      if (!circle) {
        const options = { ...style, color: "white", weight: 1.5, fillOpacity: 1, interactive: false };
        this.circles.set(marker, L.circleMarker(toLatLng(marker.x, marker.y), options).addTo(this.map));
      } else if (circle.getRadius() !== style.radius || circle.options.fillColor !== marker.color) circle.setStyle(style);
    }
  }

  drawDots({ x: column, y: row, z: zoom }) {
    const size = this.dots.getTileSize().x;
    const topLeft = this.map.unproject([column * size, row * size], zoom);
    const bottomRight = this.map.unproject([(column + 1) * size, (row + 1) * size], zoom);
    const scale = size / (bottomRight.lng - topLeft.lng);
    const canvas = createElement("canvas", { width: size, height: size });
    const context = canvas.getContext("2d");
    for (const { x, y, color } of selectMarkersInBounds(this.markers, L.latLngBounds(topLeft, bottomRight).pad(0.01))) {
      context.fillStyle = color;
      context.fillRect(Math.floor((x - topLeft.lng) * scale) - 1, Math.floor((y + topLeft.lat) * scale) - 1, DOT_PX, DOT_PX);
    }
    return canvas;
  }
}
