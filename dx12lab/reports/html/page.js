// What moves in a report. Text from the data only ever becomes text nodes.
// The map draws itself, as it does in a widget: this only fills its sources for each step.

const range = (count) => Array.from({length: count}, (_, at) => at)
const ROWS_AT_A_TIME = 200

function shown(value, shows) {
  if (shows === "text") return value
  if (shows === "number") return value?.toLocaleString("en-US") ?? "not recorded"
  return formatBytes(value, {signed: shows === "change"})
}

function unpacked(table) {
  const columns = Object.entries(table).map(([name, {values, codes}]) =>
    [name, codes ? codes.map((code) => values[code] ?? null) : values])
  return Object.fromEntries(columns)
}

// The twin of plots.map_columns.search: text in a name, in any letter case, with * and ?.
function matcher(query) {
  const parts = query.trim().split("*").map((part) =>
    new RegExp(part.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replaceAll("?", "."), "gisu"))
  // One part after another, since a single expression with many stars can take for ever.
  return (name) => {
    let from = 0
    return parts.every((part) => {
      part.lastIndex = from
      return part.test(name) && (from = part.lastIndex) >= 0
    })
  }
}

class Listing {
  constructor({byId, state}, table, fields, onSelect) {
    const {key: keys, name: names} = table
    const columns = fields.map(([field, shows]) => ({shows, values: table[field]}))
    Object.assign(this, {byId, state, keys, names, columns, onSelect, order: range(keys.length)})
    this.body = byId("listing").tBodies[0]
    const headers = [...byId("listing").tHead.rows[0].cells]
    headers.forEach((header, at) => header.addEventListener("click", () => {
      const isText = columns[at].shows === "text"
      const ascends = header.ariaSort ? header.ariaSort === "descending" : isText
      for (const other of headers) other.ariaSort = null
      header.ariaSort = ascends ? "ascending" : "descending"
      const {values} = columns[at]
      this.order.sort((a, b) => ((values[a] > values[b]) - (values[a] < values[b])) * (ascends ? 1 : -1))
      this.refill()
    }))
    const scroller = byId("scroller")
    scroller.addEventListener("scroll", () => {
      if (scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) this.addRows()
    })
    this.refill(state.selected)
  }

  // The rows of the resources in `first` lead, so that a click on the map shows them.
  refill(first = new Set()) {
    const {byId, state} = this
    this.rows = this.order.filter((row) => state.matches(this.names[row], this.keys[row]))
    const [count, all] = [this.rows.length, this.keys.length].map((n) => shown(n, "number"))
    byId("count").textContent = `${count === all ? "" : `${count} of `}${all} ${all === "1" ? "row" : "rows"}`
    const isFirst = (row) => first.has(this.keys[row])
    this.rows = [...this.order.filter(isFirst), ...this.rows.filter((row) => !isFirst(row))]
    this.body.replaceChildren()
    byId("scroller").scrollTop = 0
    this.addRows()
  }

  addRows() {
    const start = this.body.rows.length
    for (const row of this.rows.slice(start, start + ROWS_AT_A_TIME)) {
      const line = this.body.insertRow()
      line.classList.toggle("selected", this.state.selected.has(this.keys[row]))
      for (const {shows, values} of this.columns) {
        const text = shown(values[row], shows)
        Object.assign(line.insertCell(), {className: text.length > 24 ? `${shows} long` : shows, textContent: text})
      }
      line.addEventListener("click", () => {
        for (const other of this.body.rows) other.classList.toggle("selected", other === line)
        this.state.selected = new Set([this.keys[row]])
        this.onSelect()
      })
    }
  }
}

class HeapMap {
  constructor({byId, state}, sources, plot, onSelect) {
    Object.assign(this, {byId, state, plot})
    this.tables = Object.fromEntries(Object.entries(sources).map(([part, each]) => [part, unpacked(each)]))
    plot.document.on_event("tap", (_, {x, y}) => {
      // What is drawn last lies on top, and a sliver can be hit from nearby.
      const {left, right, top, bottom, key} = this.source("drawn_blocks").data
      const slack = (2 * plot.x_range.span) / plot.inner_width
      const hit = (by) => left.findLastIndex((_, at) =>
        left[at] - by <= x && x <= right[at] + by && top[at] <= y && y <= bottom[at])
      state.selected = new Set([key?.[hit(0)] ?? key?.[hit(slack)]])
      this.show()
      onSelect()
    })
  }

  source(part) {
    return this.plot.document.get_model_by_name(`heap_map_${part}`)
  }

  show() {
    const {byId, state} = this
    const step = byId("step").valueAsNumber
    const filtered = (table, keeps) => {
      const rows = range(table.first.length).filter(keeps)
      return Object.fromEntries(Object.entries(table).map(([name, values]) => [name, rows.map((at) => values[at])]))
    }
    for (const [part, table] of Object.entries(this.tables)) {
      const now = filtered(table, (at) => table.first[at] <= step && step <= table.last[at])
      if (part === "blocks") {
        now.faded = now.name.map((name, at) => Number(!state.matches(name, now.key[at]) || state.kept?.has(now.key[at]) === false))
        this.source("rings").data = filtered(now, (at) => state.selected.has(now.key[at]))
      }
      this.source(part).data = now
    }
  }

  // Pans to the selected resource if it is out of view.
  reveal() {
    this.show()
    const {left: [x], top: [y]} = this.source("rings").data
    for (const [axis, place] of [[this.plot.x_range, x], [this.plot.y_range, y]]) {
      if (place === undefined || (axis.min <= place && place <= axis.max)) continue
      const [low, high] = axis.bounds
      const shift = Math.min(Math.max(place - (axis.min + axis.max) / 2, low - axis.min), high - axis.max)
      axis.setv({start: axis.start + shift, end: axis.end + shift})
    }
  }
}

async function embed(item, host, touch = "pan-y") {
  Bokeh.set_log_level("warn")
  const views = await Bokeh.embed.embed_item(item, host.id)
  host.bokeh = {doc: views.roots[0].model.document, views}
  // Or a finger on a plot could not scroll the page.
  for (const view of views.all_views()) view.canvas_view?.events_el.style.setProperty("touch-action", touch)
  return views.roots.find((view) => view.frame)?.model
}

// Each function brings one kind of block to life. `byId` finds that block's own elements.
const BLOCKS = {
  async page(byId, data) {
    const [found, kept] = [data.found, data.kept].map((keys) => keys && new Set(keys))
    const state = {matches: (_, key) => found?.has(key) ?? true, kept, selected: new Set(data.selection)}
    const showStack = () => {
      const frames = data.stacks?.frames[data.stacks.ofKey[[...state.selected][0]]] ?? []
      const title = state.selected.size > 1 ? "The first selected resource was created by:" : "Created by:"
      byId("stack").hidden = !frames.length
      byId("stack").textContent = [title, ...frames.map((at) => data.stacks.lines[at])].join("\n")
    }
    let map = null
    const listing = new Listing({byId, state}, unpacked(data.table), data.columns, () => {
      map?.reveal()
      showStack()
    })
    if (data.map) map = new HeapMap({byId, state}, data.map.sources, await embed(data.map.figure, byId("map")), () => {
      listing.refill(state.selected)
      showStack()
    })
    const now = data.curves && (await embed(data.curves, byId("curves"), "auto")).document.get_model_by_name("curves_now")
    const slider = byId("step")
    let player = null

    function showStep(step = slider.valueAsNumber) {
      slider.value = step
      byId("caption").textContent = data.captions[slider.valueAsNumber]
      if (now) now.location = data.events[slider.valueAsNumber]
      map?.show()
    }

    function setPlaying(isPlaying) {
      clearTimeout(player)
      byId("play").textContent = isPlaying ? "Pause" : "Play"
      player = !isPlaying ? null : setTimeout(() => {
        showStep(slider.valueAsNumber + 1)
        setPlaying(slider.value !== slider.max)
      }, Math.max(100, Math.min(900, 15000 / data.events.length)))
    }

    slider.addEventListener("input", () => showStep())
    byId("back").addEventListener("click", () => showStep(slider.valueAsNumber - 1))
    byId("next").addEventListener("click", () => showStep(slider.valueAsNumber + 1))
    byId("play").addEventListener("click", () => {
      if (!player && slider.value === slider.max) showStep(0)
      setPlaying(!player)
    })
    byId("search").addEventListener("input", () => {
      state.matches = matcher(byId("search").value)
      byId("search").placeholder = "name or *pattern*"
      listing.refill()
      map?.show()
    })
    showStep()
    showStack()
  },

  icicle(byId, pictures) {
    const picture = new IciclePicture(byId("icicle"))
    const show = () => {
      picture.show({...pictures[byId("by").value], isReport: true})
      byId("limits").textContent = picture.data.note
    }
    byId("by").addEventListener("change", show)
    show()
  },

  // It holds only what was in view, so it must not be moved.
  async plot(byId, item) {
    const bare = (_, each) => (each?.attributes?.toolbar && (each.attributes.toolbar_location = null), each)
    await embed(JSON.parse(JSON.stringify(item), bare), byId("plot"), "auto")
    for (const model of byId("plot").bokeh.doc.all_models) {
      if (/^(Pan|WheelZoom|BoxZoom|WheelPan)Tool$/.test(model.type)) model.active = false
      if (model.type === "DataTable") model.sortable = false
    }
  },

  audit(byId, data) {
    const audit = new Audit(byId("audit"), data, (id) => show(id))
    const show = (id) => audit.select(id, data.pictures[id] ?? {note: data.withoutPictures})
    show(data.first)
  },
}

for (const {dataset: {kind, suffix}, textContent} of document.querySelectorAll("script[data-kind]")) {
  await BLOCKS[kind]((id) => document.getElementById(id + suffix), JSON.parse(textContent))
}
document.body.dataset.ready = "true"
