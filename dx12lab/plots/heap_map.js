// All of a heap map that depends on the zoom, in a widget and in a report alike.
// It is the body of a CustomJS that reads the sources in `given` and fills those in `drawn`.
// heap_map.py also passes `plot`, `fills` and the constants that are not defined here.

const CHARACTER_PIXELS = 6.6
const MOST_LABELS = 300
const TINY_PIXELS = 8
const ADDRESSES_FROM = 900, NOTES_FROM = 520 // pixels across the whole plot

// One step or turn of the wheel changes several properties, and needs one drawing.
if (!plot.isDrawingSoon) queueMicrotask(draw)
plot.isDrawingSoon = true

function draw() {
  if (plot.toolbar.active_scroll.dimensions === "both") holdRows(plot.y_range)
  plot.isDrawingSoon = false
  if (plot.properties.inner_width.is_unset || !plot.inner_width) return
  const {x_range: x, y_range: y} = plot
  const pixel = (x.end - x.start) / plot.inner_width // in bytes
  const rowPixels = plot.inner_height / (y.start - y.end)
  const inView = (part) => {
    const {left, right, top, bottom} = given[part].data
    return rowsOf(part).filter((at) =>
      right[at] >= x.start && left[at] <= x.end && bottom[at] >= y.end && top[at] <= y.start)
  }
  const seenBlocks = inView("blocks")
  fitMargins()
  drawHeaps(rowPixels)
  drawAllocations(seenBlocks, pixel, rowPixels)
  drawRings(seenBlocks, pixel, rowPixels)

  const gaps = given.gaps.data
  fill("gaps", gaps, inView("gaps").filter((at) => gaps.right[at] - gaps.left[at] >= 2 * pixel), {
    size: (at) => gaps.right[at] - gaps.left[at],
  })

  const arrows = given.arrows.data
  const isSeen = (across, down) => x.start <= across && across <= x.end && y.end <= down && down <= y.start
  const seen = rowsOf("arrows").filter((at) =>
    isSeen(arrows.x_start[at], arrows.y_start[at]) || isSeen(arrows.x_end[at], arrows.y_end[at]))
  fill("arrows", arrows, seen.sort((a, b) => arrows.size[b] - arrows.size[a]).slice(0, MOST_ARROWS))
}

// Once the wheel has made room for every label, it leaves the rows where they are.
function holdRows(y) {
  const least = y.min_interval
  if (y.span < least - 1e-6) {
    const [low, high] = y.bounds
    const top = Math.min(Math.max((y.start + y.end - least) / 2, low), high - least)
    y.setv(y.held ?? {start: top + least, end: top})
  }
  y.held = y.span < least + 1e-6 ? {start: y.start, end: y.end} : null
}

// A narrow plot gives up the addresses beside its rows, and then the rest, to keep room for the map.
function fitMargins() {
  const wide = plot.outer_width
  const [hasAddresses, hasNotes] = [wide >= ADDRESSES_FROM, wide >= NOTES_FROM]
  plot.shortened = {
    tick: (text) => (hasNotes || text.length <= 12 ? text : `…${text.slice(-11)}`),
    note: (text) => (hasAddresses ? text : hasNotes ? text.split("  ")[0] : ""),
  }
  const address = (given.rows.data.note ?? []).reduce((most, note) =>
    Math.max(most, note.split("  ")[1]?.length ?? 0), 0)
  const fit = (name, fitted) => {
    const border = ((plot.borders ??= {})[name] ??= {})
    if (plot[name] !== border.fitted) border.given = plot[name]
    plot.setv({[name]: (border.fitted = fitted(border.given))}, {sync: false})
  }
  fit("min_border_left", (pixels) => (hasNotes ? pixels : Math.min(pixels, 92)))
  fit("min_border_right", (pixels) => (hasAddresses ? pixels + 7 * address : hasNotes ? pixels : 24))
}

// A ring can be found however small its allocation is. Small ones that are not faded get one too.
function drawRings(seen, pixel, rowPixels) {
  const blocks = given.blocks.data
  const isSearch = given.raster.get_length() > 0 || blocks.faded?.includes(1)
  const isTiny = (at) => blocks.right[at] - blocks.left[at] < TINY_PIXELS * pixel || rowPixels < 5
  const found = isSearch && !given.blocks.tags.includes("no rings") ? seen.filter((at) => !blocks.faded[at] && isTiny(at)) : []
  const ring = ({left, right, top, bottom}, colour, width) => (at) => {
    const across = Math.max(TINY_PIXELS / 2 * pixel - (right[at] - left[at]) / 2, 0)
    const down = Math.max(TINY_PIXELS / 2 / rowPixels - (bottom[at] - top[at]) / 2, 0)
    const [x, y] = [{left: left[at] - across, right: right[at] + across}, {top: top[at] - down, bottom: bottom[at] + down}]
    return {...x, ...y, colour, width}
  }
  const rings = [
    ...(found.length <= MOST_RINGS ? found : []).map(ring(blocks, FOUND, 2)),
    ...rowsOf("rings").map(ring(given.rings.data, SELECTED, 3)),
  ]
  const columns = Object.keys(rings[0] ?? {}).map((name) => [name, (each) => each[name]])
  fill("rings", {}, rings, Object.fromEntries(columns))
}

function drawHeaps(rowPixels) {
  const {row, size, live, label, note} = given.rows.data
  const isRaster = given.raster.get_length() > 0
  const isTall = rowPixels >= 5
  const half = (isRaster ? 1 : BAR) / 2
  const box = {
    left: () => 0,
    right: (at) => size[at],
    top: (at) => row[at] - half,
    bottom: (at) => row[at] + half,
    edge: () => (isTall ? 0.8 : 0),
  }
  const rows = rowsOf("rows")
  fill("frames", {}, rows.filter((at) => live[at] && (isTall || !isRaster)), box)
  fill("absent", {}, rows.filter((at) => !live[at]), box)
  // Pixels have no names, so pointing at them describes their row.
  fill("rows", {label, note}, isRaster ? rows : [], box)
}

function drawAllocations(seen, pixel, rowPixels) {
  const {x_range: x} = plot
  const {left, right, top, bottom, size, padding, beyond, name, code, faded} = given.blocks.data
  // Those that a search found are drawn last, and small ones after large, so that none is covered.
  seen.sort((a, b) => faded[b] - faded[a] || size[b] - size[a] || top[a] - top[b] || left[a] - left[b])
  const colour = (at) => (faded[at] ? fills.palette.length - 1 : code[at])
  fill("blocks", given.blocks.data, seen, {
    right: (at) => Math.max(right[at], left[at] + pixel),
    edge: (at) => (size[at] >= 4 * pixel && rowPixels >= 5 ? 0.4 : 0),
    code: colour,
  })
  // Slivers that are mostly padding lie side by side, where they add up to a hatched stretch.
  const hatched = (at) => Math.min(padding[at] - beyond[at], right[at] - left[at])
  const padded = seen.filter((at) => hatched(at) >= pixel || 2 * hatched(at) > size[at])
  fill("padding", {right, top, bottom}, padded, {
    left: (at) => right[at] - hatched(at),
  })

  const from = (at) => Math.max(left[at], x.start)
  const room = (at) => Math.floor(((Math.min(right[at], x.end) - from(at)) / pixel - 6) / CHARACTER_PIXELS)
  const roomy = seen.filter((at) => room(at) >= 8 && (bottom[at] - top[at]) * rowPixels >= 11)
  fill("labels", {}, roomy.slice(-MOST_LABELS), {
    x: from,
    y: (at) => (top[at] + bottom[at]) / 2,
    text: (at) => fitted(name[at], room(at)),
    ink: (at) => inkOn(fills.palette[colour(at)]),
  })
}

function rowsOf(part) {
  return Array.from({length: given[part].get_length() ?? 0}, (_, at) => at)
}

// Draws these rows, with some columns copied and some computed.
function fill(part, copied, rows, computed = {}) {
  if (!rows.length) return drawn[part].get_length() && drawn[part].clear()
  const data = {}
  for (const [name, values] of Object.entries(copied)) data[name] = rows.map((at) => values[at])
  for (const [name, valueAt] of Object.entries(computed)) data[name] = rows.map(valueAt)
  drawn[part].data = data
}

// The whole name if it fits, or else the last part of its path, or that without its middle.
function fitted(name, room) {
  const width = (text) => [...text].reduce((sum, letter) => sum + (letter > "\u2e7f" ? 2 : 1), 0)
  let line = name.trim().replace(/\s+/g, " ")
  if (width(line) > room) line = line.split(/[/\\](?=.)/).pop()
  if (width(line) <= room) return line
  const letters = [...line]
  const most = Math.floor((room * letters.length) / width(line))
  return [...letters.slice(0, most - 4), "…", ...letters.slice(-3)].join("")
}

// Black or white, whichever reads better on a fill. The page shows through one with an alpha.
function inkOn(colour) {
  if (colour.length > 7) return INK
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16))
  return 0.299 * red + 0.587 * green + 0.114 * blue > 135 ? "#111111" : "#ffffff"
}
