// Draws a picture of icicle.py. Text from the data only ever becomes text nodes.

class IciclePicture {
  static ROW = 38
  static MOST_ROWS = 12
  static MOST_IN_KEY = 10
  static MEANINGS = {
    idle: "Heap bytes under no resource.",
    padding: "Bytes beyond what the resources asked for. Those beside it are shown without them.",
    aliased: "Bytes that several resources hold, counted once here and not with their owners.",
    others: "Too small to draw one by one.",
  }

  // `onFocus` is given a path of labels, and `onSelect` the id of a resource.
  constructor(host, {onFocus = () => {}, onSelect = () => {}} = {}) {
    Object.assign(this, {onFocus, onSelect})
    const add = (parent, tag, className) =>
      parent.appendChild(Object.assign(document.createElement(tag), {className}))
    this.root = add(host, "div", "dx12lab-icicle mathjax_ignore tex2jax_ignore")
    ;[this.trail, this.area, this.key, this.detail] = ["trail", "area", "key", "detail"].map((name) => add(this.root, "div", name))
    const partOf = (event) => event.target.closest("button")?.part_
    this.root.addEventListener("click", (event) => this.pick(partOf(event)))
    this.root.addEventListener("keydown", ({key}) => key === "Escape" && this.pick(this.data.parent[this.focus]))
    for (const name of ["pointerover", "focusin"]) {
      this.area.addEventListener(name, (event) => this.describe(partOf(event) ?? this.focus))
    }
    this.area.addEventListener("pointerleave", () => this.describe(this.focus))
  }

  show(data) {
    Object.assign(this, {data, focus: data.focus, selected: new Set(data.selected)})
    this.children = data.parent.map(() => [])
    data.parent.forEach((parent, at) => this.children[parent]?.push(at))
    this.draw()
  }

  pick(at) {
    if (at === undefined || at < 0) return
    const {id, parent, unopened} = this.data
    if (id[at] >= 0) {
      this.selected = new Set([at])
      this.draw()
      this.onSelect(id[at])
    } else if (at === this.focus || this.children[at].length || unopened.includes(at)) {
      // The top row leads back out.
      this.focus = at === this.focus ? Math.max(parent[at], 0) : at
      this.draw()
      this.onFocus(this.path(this.focus))
    }
    this.describe(at)
  }

  ancestors(at) {
    return at < 0 ? [] : [...this.ancestors(this.data.parent[at]), at]
  }

  path(at) {
    const {role, label} = this.data
    const chain = this.ancestors(at).slice(1)
    const last = chain.findLastIndex((each) => role[each] !== "others")
    return chain.flatMap((each, n) => (role[each] !== "others" ? [label[each]] : n > last ? ["…"] : []))
  }

  // A part below zero, outside a diff, corrects its parent's figure and has no width.
  width(at) {
    return this.data.up[at] + (this.data.isDiff ? this.data.down[at] : 0)
  }

  figure(at) {
    const {up, down, isDiff} = this.data
    const signed = (size) => formatBytes(size, {signed: isDiff})
    const both = isDiff && up[at] && down[at] ? ` (${signed(up[at])}, ${signed(-down[at])})` : ""
    return signed(up[at] - down[at]) + both
  }

  button(at, className, text) {
    return Object.assign(document.createElement("button"), {className, textContent: text, part_: at})
  }

  draw() {
    const {label, role, colour, up, found, isDiff, isSearched} = this.data
    const {ROW, MOST_ROWS} = IciclePicture
    const hadFocus = this.root.contains(document.activeElement)
    const boxes = []
    let rows = 0
    const place = (at, left, share, row) => {
      if (at) {
        const box = this.button(at, `part ${role[at]}`, "")
        const name = role[at] === "resource" ? label[at].split(/[/\\](?=.)/).pop() : label[at]
        const lines = share < 0.03 ? [] : [name, this.figure(at)]
        box.append(...lines.map((textContent) => Object.assign(document.createElement("span"), {textContent})))
        box.ariaLabel = `${label[at]}, ${this.figure(at)}`
        box.style.cssText = `left: ${100 * left}%; width: ${100 * share}%; top: ${row * ROW}px;
          --colour: ${colour[at]}; --up: ${(100 * up[at]) / this.width(at)}%;
          --found: ${(100 * found[at]) / this.width(at)}%`
        if (isSearched) box.classList.add(found[at] < 0 ? "faded" : "found")
        // The ring goes on the smallest part that is drawn.
        const isDrawn = (child) => row + 1 < MOST_ROWS && role[at] !== "others" && (share * this.width(child)) / this.width(at) > 0.002
        const isBelow = this.children[at].some((child) => this.selected.has(child) && isDrawn(child))
        box.classList.toggle("selected", this.selected.has(at) && !isBelow)
        boxes.push(box)
        rows = Math.max(rows, ++row)
      }
      if (row >= MOST_ROWS || (role[at] === "others" && at !== this.focus)) return
      for (const child of this.children[at]) {
        const own = (share * this.width(child)) / this.width(at)
        if (own > 0.002 || (!at && own)) place(child, left, own, row)
        left += own
      }
    }
    place(this.focus, 0, 1, 0)
    this.area.replaceChildren(...boxes)
    this.area.classList.toggle("diff", isDiff)
    this.area.style.height = `${Math.max(rows, 4) * ROW}px`
    const steps = this.ancestors(this.focus).map((at) => this.button(at, "step", at ? label[at] : "All memory"))
    steps.at(-1).disabled = true
    this.trail.replaceChildren(...steps)
    this.drawKey()
    if (hadFocus) boxes[0]?.focus({preventScroll: true})
    this.describe(this.focus)
  }

  // The next level in words, since a part may be too narrow to label or to tap.
  drawKey() {
    const {label, role, colour, isDiff} = this.data
    const [first, ...rest] = this.children[0]
    const own = this.children[this.focus || first] ?? []
    const isApart = (at) => role[at] !== "group" && role[at] !== "resource"
    const listed = own.filter((at, n) => n < IciclePicture.MOST_IN_KEY || (isApart(at) && role[at] !== "others"))
    this.key.replaceChildren(...[...listed, ...(this.focus ? [] : rest)].map((at) => {
      const entry = this.button(at, "entry", `${label[at]} ${this.figure(at).replaceAll(" ", "\u00a0")}`)
      entry.style.setProperty("--colour", isDiff || isApart(at) ? "#9aa0a6" : colour[at])
      return entry
    }))
  }

  describe(at) {
    const {label, role, count, isDiff, unopened, isReport} = this.data
    if (!at) {
      const colours = isDiff ? "Orange grew and blue shrank; a part is as wide as both. " : ""
      const hint = `${colours}Click a part to look inside it, and the top row to come back.`
      this.detail.textContent = this.width(0) ? hint : ""
      return
    }
    const segment = this.ancestors(at)[1]
    const percent = ((100 * this.width(at)) / this.width(segment)).toFixed(1)
    const share = isDiff || at === segment ? "" : `, ${percent}% of ${label[segment]}`
    const resources = count[at] > 1 ? `, in ${count[at].toLocaleString("en-US")} resources` : ""
    const meaning = isDiff && role[at] === "aliased" ? "Below zero, aliases share more than they did." : IciclePicture.MEANINGS[role[at]] ?? ""
    const end = isReport && unopened.includes(at) ? " This report does not hold its parts." : ""
    this.detail.textContent = `${label[at]}: ${this.figure(at)}${share}${resources}. ${meaning}${end}`
  }
}
