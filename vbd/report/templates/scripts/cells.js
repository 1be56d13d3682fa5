// The values of the raster cell under a point of the map.

/** Decompress a field's array of indices, on first use. */
function loadCellIndices(field) {
  field.decodedIndices ??= (async () => {
    const bytes = Uint8Array.from(atob(field.indices), character => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Uint16Array(await new Response(stream).arrayBuffer());
  })();
  return field.decodedIndices;
}

/** Return the `[title, text]` of each field that has a value at the point. */
async function readCellFields({ cellFields, layers: [layer] }, x, y) {
  const entries = [];
  for (const field of cellFields) {
    const column = Math.floor(((x - layer.x) / layer.width) * field.width);
    const row = Math.floor(((y - layer.y) / layer.height) * field.height);
    if (column < 0 || row < 0 || column >= field.width || row >= field.height) continue;
    const text = field.texts[(await loadCellIndices(field))[row * field.width + column]];
    if (text) entries.push([field.title, text]);
  }
  return entries;
}
