// Connects the tabs, the map, the tables, the card and printing.
const card = new Card(clearSelection);
const reportMap = pageData.map && new ReportMap(pageData.map, handleMapTap);
const tables = [...document.querySelectorAll("section.table")].map(
  section => new ReportTable(section, { onFilter: handleFilter, onSelect: selectRow }),
);
const tabButtons = [...document.querySelectorAll("[role=tab]")];
let reviewTab;
let isPrinting = false;

function clearSelection() {
  card.hide();
  reportMap?.highlight();
}

function describeKey(key) {
  const table = tables.find(({ keys }) => keys.includes(key));
  return describeRow(table, table.keys.indexOf(key));
}

function selectRow(row) {
  if (row.classList.contains("selected")) return;
  const { key } = row.dataset;
  const marker = reportMap?.tableMarkers.find(candidate => candidate.key === key);
  card.showBelowRow(row, describeKey(key), marker);
  reportMap?.highlight(marker, key);
}

async function handleMapTap(tap) {
  if (reviewTab?.isActive) return reviewTab.handleMapTap(tap);
  const { marker, shapeKey, x, y } = tap;
  const cellEntries = marker ? [] : await readCellFields(pageData.map, x, y);
  const key = marker?.key ?? shapeKey;
  const content = tables.some(({ keys }) => keys.includes(key)) ? describeKey(key) : null;
  if (cellEntries.length) {
    const position = reportMap.toLonLat(x, y).reverse().map(degrees => degrees.toFixed(5)).join(", ");
    const zoneName = pageData.map.areaLabels[[...reportMap.shapes.keys()].indexOf(shapeKey)]?.[0];
    const zoneEntries = content?.entries.filter(([, text]) => text === zoneName).slice(-1) ?? [];
    card.showAtMap({ entries: [...cellEntries, [card.element.dataset.positionTitle, position], ...zoneEntries], position });
    return reportMap.highlight({ x, y });
  }
  if (!content) return clearSelection();
  card.showAtMap(content);
  return reportMap.highlight(marker, key);
}

/** Show the markers of the rows that pass the filters of the visible tables. */
function handleFilter() {
  clearSelection();
  if (!reportMap) return;
  const visibleTables = tables.filter(table => !table.section.hidden);
  const hiddenKeys = new Set(visibleTables.flatMap(table => table.listHiddenKeys()));
  const markers = reportMap.tableMarkers.filter(({ key }) => !hiddenKeys.has(key));
  reportMap.showMarkers(markers);
  const descriptions = visibleTables.filter(table => table.keys[0]).map(table => table.filterDescription);
  document.getElementById("map-filter").textContent = descriptions.filter(Boolean).join(" · ");
}

function showTab(tab) {
  document.body.dataset.activeTab = tab;
  for (const button of tabButtons) button.setAttribute("aria-selected", button.dataset.tab === tab);
  for (const section of document.querySelectorAll("section[data-tab]")) section.hidden = section.dataset.tab !== tab;
  if (tab === "review") reviewTab ??= new ReviewTab(readJson("review-data"), reportMap);
  if (reviewTab?.isAdding) reviewTab.setAdding(false);
  if (!reviewTab?.isActive) return handleFilter();
  card.hide();
  return reviewTab.render();
}

function setPrinting(value) {
  if (value === isPrinting) return;
  isPrinting = value;
  if (!reviewTab?.isActive) clearSelection();
  for (const table of tables) if (!table.section.hidden) table.renderRows(isPrinting ? Infinity : table.rowLimit);
  // The markers' numbers refer to the list on the first tab.
  if (isPrinting) reportMap?.startPrinting(document.body.dataset.activeTab === "0" ? MAX_PRINTED_LABELS : 0);
  else reportMap?.stopPrinting();
}

for (const button of tabButtons)
  button.addEventListener("click", () => {
    saveViewState("tab", button.dataset.tab);
    showTab(button.dataset.tab);
    if (reviewTab?.isActive) reviewTab.element.scrollIntoView();
  });
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
addEventListener("keydown", event => {
  if (event.key === "Escape" && !card.element.hidden) clearSelection();
});
showTab(tabButtons.find(button => button.dataset.tab === loadViewState("tab"))?.dataset.tab ?? "0");
