// The map, on Leaflet. Its coordinates are Web Mercator meters east and south of a local origin, or pixels.
const MAX_ZOOM = 22;
const MAX_FITTED_ZOOM = 20;
const TAP_RADIUS_PX = 22;
const MAX_SCREEN_LABELS = 150;
const MAX_PRINTED_LABELS = 1000;
const PIXEL_WORLD = [0, 0, 2 ** 27];
const SHAPE_STYLES = {
  covered: { color: "#00a7c4", weight: 2 },
  flight: { color: "#ffd43b", weight: 2, dashArray: "6 6" },
  route: { color: "#c026d3", weight: 2 },
  zone: { color: "#1c2430", weight: 1.5, fill: true, fillOpacity: 0 },
};
const ZONE_HALO_STYLE = { color: "white", weight: 3.5, opacity: 0.7, interactive: false };

const toLatLng = (x, y) => L.latLng(-y, x);

/** Create a Leaflet map with the image layers and a scale. Its zoom levels are those of online tiles. */
function createLeafletMap(element, data, options) {
  const [west, north, side] = data.world ?? PIXEL_WORLD;
  const scale = 256 / side;
  const crs = { ...L.CRS.Simple, transformation: new L.Transformation(scale, -west * scale, -scale, -north * scale) };
  const map = L.map(element, {
    crs, maxZoom: MAX_ZOOM, zoomSnap: 0, zoomControl: false, attributionControl: false,
    zoomAnimation: false, fadeAnimation: false, doubleClickZoom: false, ...options,
  });
  for (const { image, x, y, width, height, is_pixelated: isPixelated } of data.layers) {
    const bounds = [toLatLng(x, y), toLatLng(x + width, y + height)];
    L.imageOverlay(image, bounds, { pane: "tilePane", zIndex: 2, className: isPixelated ? "crisp" : "" }).addTo(map);
  }
  if (data.world) L.control.scale({ imperial: false }).addTo(map);
  return map;
}

/** Parse an SVG path of absolute `M` commands into lines. */
function parsePath(path) {
  return path.split("M").slice(1).map(line => {
    const values = line.split(" ").map(Number);
    return Array.from({ length: values.length / 2 }, (_, index) => toLatLng(values[2 * index], values[2 * index + 1]));
  });
}

/** Return the layers that highlight a marker: its error radius and a ring. */
function createHighlight(marker) {
  const style = { interactive: false };
  const center = toLatLng(marker.x, marker.y);
  return L.layerGroup([
    L.circle(center, { ...style, radius: marker.radius ?? 0, color: "white", weight: 1.5, fillOpacity: 0.15 }),
    L.circleMarker(center, { ...style, radius: 11, color: "white", weight: 6, fill: false }),
    L.circleMarker(center, { ...style, radius: 11, color: "#0b62c4", weight: 3, fill: false, className: "highlight" }),
  ]);
}

class ReportMap {
  /** `onTap` receives `{marker, shapeKey, x, y, isRepeat}`: the nearest marker and the zone under the tap, if any. */
  constructor(data, onTap) {
    this.data = data;
    this.element = document.getElementById("map");
    this.leaflet = createLeafletMap(this.element, data, { scrollWheelZoom: false });
    this.tableMarkers = data.markers.map(([key, x, y, color, radius, label]) => ({ key, x, y, color, radius, label }));
    this.areaLabels = data.areaLabels.map(([text, x, y]) => ({ text, x, y }));
    this.markers = [];
    this.shapes = new Map();
    this.labels = L.layerGroup().addTo(this.leaflet);
    this.maxLabelCount = MAX_SCREEN_LABELS;
    this.fitMarkers(this.tableMarkers, !data.isFittedToMarkers);

    let tappedShapeKey;
    const shapes = data.shapes.map(([kind, path, key]) => ({ kind, lines: parsePath(path), key }));
    L.polyline(shapes.flatMap(({ kind, lines }) => (kind === "zone" ? lines : [])), ZONE_HALO_STYLE).addTo(this.leaflet);
    for (const { kind, lines, key } of shapes) {
      const createShape = kind === "zone" ? L.polygon : L.polyline;
      const shape = createShape(lines, { ...SHAPE_STYLES[kind], interactive: !!key }).addTo(this.leaflet);
      if (key) this.shapes.set(key, shape.on("click", () => (tappedShapeKey = key)));
    }
    this.leaflet.on("click", ({ latlng, containerPoint, originalEvent }) => {
      const position = { x: latlng.lng, y: -latlng.lat, isRepeat: originalEvent.detail > 1 };
      onTap({ marker: this.findNearestMarker(containerPoint), shapeKey: tappedShapeKey, ...position });
      tappedShapeKey = undefined;
    });
    this.markerLayer = new MarkerLayer(this.leaflet);
    this.leaflet.on("moveend", () => this.drawLabels());
    this.initControls();
  }

  initControls() {
    const map = this.leaflet;
    const initialView = [map.getCenter(), map.getZoom()];
    const isTouchScreen = matchMedia("(pointer: coarse)").matches;
    // Until the map is zoomed in, the wheel and one finger scroll the page.
    const updateGestures = () => {
      const isZoomedIn = map.getZoom() > initialView[1] + 0.01;
      map.scrollWheelZoom[isZoomedIn ? "enable" : "disable"]();
      map.dragging[isZoomedIn || !isTouchScreen ? "enable" : "disable"]();
    };
    map.on("zoomend", updateGestures);
    updateGestures();
    for (const button of document.querySelectorAll(".zoom button")) {
      const step = Number(button.dataset.zoom);
      button.addEventListener("click", () => (step ? map.setZoom(map.getZoom() + step) : this.setView(...initialView)));
    }
    if (!pageData.tileUrl) return;
    const tiles = L.tileLayer(pageData.tileUrl, { maxNativeZoom: 19, maxZoom: MAX_ZOOM });
    document.getElementById("online").addEventListener("change", ({ target }) => {
      map[target.checked ? "addLayer" : "removeLayer"](tiles);
      this.element.classList.toggle("online", target.checked);
    });
  }

  setView(center, zoom) {
    this.leaflet.setView(center, zoom, { animate: false });
  }

  fitMarkers(markers, includeLayers) {
    const bounds = L.latLngBounds(markers.map(({ x, y }) => toLatLng(x, y)));
    if (includeLayers || !markers.length)
      for (const { x, y, width, height } of this.data.layers)
        bounds.extend(toLatLng(x, y)).extend(toLatLng(x + width, y + height));
    const padding = includeLayers ? [14, 14] : [36, 36];
    if (bounds.isValid()) this.leaflet.fitBounds(bounds, { padding, maxZoom: MAX_FITTED_ZOOM, animate: false });
  }

  /** Show exactly these markers, the last on top. */
  showMarkers(markers) {
    this.markers = markers;
    this.markerLayer.setMarkers(markers);
    this.drawLabels();
  }

  drawLabels() {
    const markers = selectMarkersInBounds(this.markers, this.leaflet.getBounds());
    const labeledMarkers = markers.filter(marker => marker.label).reverse();
    const layout = new LabelLayout(this.leaflet);
    let labelCount = 0;
    if (labeledMarkers.length <= this.maxLabelCount) {
      for (const { x, y } of markers) layout.reserveMarker(toLatLng(x, y));
      for (const { label, x, y } of labeledMarkers) labelCount += layout.addMarkerLabel(label, toLatLng(x, y));
    }
    const areaLabels = selectMarkersInBounds(this.areaLabels, this.leaflet.getBounds());
    if (areaLabels.length <= MAX_SCREEN_LABELS)
      for (const { text, x, y } of areaLabels) layout.addAreaLabel(text, toLatLng(x, y));
    this.labels.clearLayers();
    for (const layer of layout.layers) this.labels.addLayer(layer);
    document.getElementById("unlabeled-note").hidden = !this.maxLabelCount || labelCount === labeledMarkers.length;
  }

  findNearestMarker(point) {
    const tap = this.leaflet.containerPointToLatLng(point);
    let maxDistance = this.leaflet.containerPointToLatLng(point.add([TAP_RADIUS_PX, 0])).lng - tap.lng;
    let nearestMarker;
    for (const marker of this.markers) {
      const distance = Math.hypot(marker.x - tap.lng, marker.y + tap.lat);
      if (marker.key && distance <= maxDistance) [nearestMarker, maxDistance] = [marker, distance];
    }
    return nearestMarker;
  }

  /** Highlight a marker or a shape, or nothing, and pan to the marker if it is out of view. */
  highlight(marker, shapeKey) {
    this.highlightLayer?.remove();
    this.highlightLayer = null;
    if (marker) {
      this.highlightLayer = createHighlight(marker).addTo(this.leaflet);
      const center = toLatLng(marker.x, marker.y);
      if (!this.leaflet.getBounds().contains(center)) this.setView(center, this.leaflet.getZoom());
    } else if (this.shapes.has(shapeKey)) {
      const style = { color: "#0b62c4", weight: 4, fill: false, interactive: false };
      this.highlightLayer = L.polygon(this.shapes.get(shapeKey).getLatLngs(), style).addTo(this.leaflet);
    }
  }

  /** Return the longitude and latitude of a point of a georeferenced map. */
  toLonLat(x, y) {
    const [west, north, side] = this.data.world;
    const lon = (((360 * (x - west)) / side + 360) % 360) - 180;
    return [lon, (Math.atan(Math.sinh(Math.PI * (1 - (2 * (y - north)) / side))) * 180) / Math.PI];
  }

  /** Resize the map to the paper, and fit it to the visible markers. A map of cells is printed whole. */
  startPrinting(maxLabelCount) {
    this.screenView = [this.leaflet.getCenter(), this.leaflet.getZoom()];
    this.maxLabelCount = maxLabelCount;
    this.highlightLayer?.remove();
    this.element.classList.add("printing");
    this.element.classList.toggle("tall", this.data.isFittedToMarkers && this.markers.length > 30);
    this.leaflet.invalidateSize({ animate: false });
    this.fitMarkers(this.markers, this.data.cellFields.length > 0);
    this.drawLabels();
  }

  stopPrinting() {
    this.maxLabelCount = MAX_SCREEN_LABELS;
    this.element.classList.remove("printing", "tall");
    this.leaflet.invalidateSize({ animate: false });
    this.setView(...this.screenView);
    this.highlightLayer?.addTo(this.leaflet);
  }
}
