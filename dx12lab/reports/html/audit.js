// Draws a texture audit, for its page and its widget alike. Users' text only becomes text nodes.

const ROWS_AT_A_TIME = 200
const DRAWN = new Set(["svg", "image", "path", "circle", "rect"])

function element(tag, attributes = {}, ...children) {
  const space = DRAWN.has(tag) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml"
  const made = document.createElementNS(space, tag)
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value)
  made.append(...children)
  return made
}

const figure = (content, caption) => element("figure", {}, content, element("figcaption", {}, caption))
const sides = (width, height) => (width > 0 ? `${width}×${height}` : "–")
const classesOf = ({isText, needs = ""}) => ({class: isText ? `text ${needs}` : needs})
const bytes = (size) => (size > 0 ? formatBytes(size) : "–")

function drawing({picture, width, height}, ...marks) {
  return element("svg", {width, height, viewBox: `0 0 ${width} ${height}`}, element("image", {href: picture, width, height}), ...marks)
}

function mipBars({mip_pixels: pixels, needed_mip: needed, pixels: all}) {
  if (needed < 0) return "–"
  const most = Math.max(...pixels)
  const bars = pixels.map((count, mip) => element("i", {
    class: count ? (mip < needed ? "ignored" : "") : "none",
    style: `height: ${(100 * count) / most}%`,
  }))
  const shares = pixels.flatMap((count, mip) =>
    count ? `mip ${mip}: ${((100 * count) / all).toFixed(1)}%, ${count.toLocaleString("en-US")} pixels` : [])
  return element("span", {class: "mips", title: shares.join("\n")}, ...bars)
}

// What the table leaves out when it is narrow.
function factsOf({slot, format, format_assumed: isAssumed, bytes: size, share}) {
  const facts = [slot, format + (isAssumed ? " (assumed)" : ""), size > 0 && bytes(size), `${share} of the pixels`]
  return facts.filter(Boolean).join(", ")
}

function named({thumbnail, name}) {
  const picture = thumbnail ? element("img", {src: thumbnail, alt: ""}) : element("span")
  picture.className = "thumbnail"
  return element("span", {title: name, class: "name"}, picture, name)
}

// A column sorts by its `key`, and shows that unless it has a `cell`. One that `needs` more room
// than the table has is hidden.
function columnsOf(resolutions) {
  const advised = resolutions.map((label, at) => ({
    title: `Use at ${label}`,
    key: (row) => Math.max(row.use[at][0], 0) * row.use[at][1],
    cell: (row) => sides(...row.use[at]),
  }))
  return [
    {title: "Texture", isText: true, key: (row) => row.name, cell: named},
    {title: "Slot", needs: "wide", isText: true, key: (row) => row.slot},
    {title: "Advice", isText: true, key: (row) => row.advice},
    {title: "Size", needs: "narrow", key: (row) => Math.max(row.width, 0) * row.height, cell: (row) => sides(row.width, row.height)},
    {title: "Format", needs: "medium", isText: true, key: (row) => row.format.split("_")[0] + (row.format_assumed ? "*" : "")},
    {title: "Bytes", needs: "narrow", key: (row) => row.bytes, cell: (row) => bytes(row.bytes)},
    {title: "Pixels", needs: "medium", key: (row) => row.pixels, cell: (row) => row.share},
    {title: "By mip", needs: "wide", key: (row) => row.needed_mip, cell: mipBars},
    ...advised,
    {title: "Saves", key: (row) => row.saved_bytes, cell: (row) => bytes(row.saved_bytes)},
  ]
}

class Audit {
  // `onPick` is told of a texture that the reader chose, and is to answer by calling `select`.
  constructor(host, data, onPick) {
    Object.assign(this, {data, onPick, order: [...data.textures], columns: columnsOf(data.resolutions)})
    this.search = element("input", {type: "search", placeholder: "name, slot or advice", "aria-label": "Search"})
    this.count = element("span", {class: "quiet"})
    this.body = element("tbody")
    this.detail = element("div", {class: "detail"})
    const headers = this.columns.map((column) =>
      element("th", classesOf(column), element("button", {}, column.title)))
    headers.forEach((header, at) => header.addEventListener("click", () => this.sort(headers, at)))
    this.scroller = element("div", {class: "rows"},
      element("table", {}, element("thead", {}, element("tr", {}, ...headers)), this.body))
    this.scroller.addEventListener("scroll", () => {
      const {scrollTop, clientHeight, scrollHeight} = this.scroller
      if (scrollTop + 2 * clientHeight > scrollHeight) this.addRows()
    })
    this.search.addEventListener("input", () => this.refill())
    const download = element("a", {download: "dx12lab-textures.csv", href: data.csv}, "Download CSV")
    const assumed = data.textures.some((row) => row.format_assumed) ? "A * marks a format that is assumed." : ""
    // The other classes keep MathJax from typesetting a name.
    host.classList.add("dx12lab-audit", "mathjax_ignore", "tex2jax_ignore")
    host.replaceChildren(
      element("div", {class: "tools"}, this.search, this.count, element("span", {class: "quiet"}, assumed), download),
      this.scroller, this.detail)
    this.refill()
  }

  sort(headers, at) {
    const {key, isText} = this.columns[at]
    const ascends = headers[at].ariaSort ? headers[at].ariaSort === "descending" : Boolean(isText)
    for (const header of headers) header.ariaSort = null
    headers[at].ariaSort = ascends ? "ascending" : "descending"
    const compare = isText ? new Intl.Collator("en", {numeric: true}).compare : (a, b) => a - b
    this.order.sort((a, b) => compare(key(a), key(b)) * (ascends ? 1 : -1))
    this.refill()
  }

  refill() {
    const query = this.search.value.trim().toLowerCase()
    this.rows = this.order.filter((row) => `${row.name}\n${row.slot}\n${row.advice}`.toLowerCase().includes(query))
    this.count.textContent = `${this.rows.length} of ${this.order.length}.`
    this.body.replaceChildren()
    this.scroller.scrollTop = 0
    this.addRows()
  }

  addRows() {
    const first = this.body.rows.length
    for (const row of this.rows.slice(first, first + ROWS_AT_A_TIME)) {
      const cells = this.columns.map((column) => element("td", classesOf(column), (column.cell ?? column.key)(row)))
      const line = element("tr", {"data-id": row.id, tabindex: 0, class: row.id === this.selected ? "selected" : ""}, ...cells)
      line.addEventListener("click", () => line.focus())
      line.addEventListener("focus", () => this.onPick(row.id))
      line.addEventListener("keydown", (event) => {
        const next = {ArrowDown: line.nextSibling, ArrowUp: line.previousSibling}[event.key]
        if (next) event.preventDefault(), next.focus()
      })
      this.body.append(line)
    }
  }

  select(id, {view, crops = [], note = ""}) {
    const row = this.data.textures.find((each) => each.id === id)
    this.selected = id
    for (const line of this.body.rows) line.classList.toggle("selected", Number(line.dataset.id) === id)
    const pictures = crops.map(({picture, caption}) => figure(element("img", {src: picture, alt: caption}), caption))
    const whole = view && drawing(view, ...(view.window ? [element("rect", {class: "window", ...view.window})] : []))
    this.detail.replaceChildren(
      element("h2", {}, row.name),
      element("p", {}, row.explanation),
      element("p", {class: "quiet facts"}, factsOf(row), " ", row.needed_mip < 0 ? "" : mipBars(row)),
      element("div", {class: "figures crops"}, ...pictures),
      element("p", {class: "quiet"}, note),
      element("div", {class: "figures"}, ...(view ? [figure(whole, view.caption)] : []), ...this.plan(row.camera)))
  }

  plan(chosen) {
    const {plan} = this.data
    if (!plan) return []
    const ray = ([x, y, angle], length) => `L${x + length * Math.cos(angle)} ${y + length * Math.sin(angle)}`
    const dots = plan.cameras.map(([x, y, angle]) =>
      `M${x - 2} ${y}a2 2 0 1 0 4 0a2 2 0 1 0 -4 0${angle === null ? "" : `M${x} ${y}${ray([x, y, angle], 6)}`}`)
    const marks = [element("path", {class: "camera", d: dots.join("")})]
    if (chosen >= 0) {
      const [x, y, angle] = plan.cameras[chosen]
      const sight = angle === null ? "" : `M${x} ${y}${ray([x, y, angle - 0.7], 34)}${ray([x, y, angle + 0.7], 34)}Z`
      marks.push(element("path", {class: "chosen", d: sight}), element("circle", {class: "chosen", cx: x, cy: y, r: 4}))
    }
    return [figure(drawing(plan, ...marks), plan.caption)]
  }
}
