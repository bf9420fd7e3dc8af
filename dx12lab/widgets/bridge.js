// The browser's half of bridge.py. Each view has a BokehJS document of its own.

const INK = "#7c8087" // plots/theme.py: text in this colour follows the page's theme
const runtimes = (globalThis.__dx12labBokeh ??= new Map())

const arrayBuffer = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength)
const byId = (ids, views) => new Map(ids.map((id, at) => [id, arrayBuffer(views[at])]))

// BokehJS gets a private global object, so it never meets a copy that the user has loaded.
function loadRuntime(version, gzipped) {
  if (!runtimes.has(version) && gzipped?.byteLength) {
    const stream = new Blob([gzipped]).stream().pipeThrough(new DecompressionStream("gzip"))
    runtimes.set(version, new Response(stream).text().then((source) => {
      const root = {}
      // Plots would listen to visualViewport for ever, and so never be freed. Views do it instead.
      new Function("require", "visualViewport", source).call(root, undefined, null)
      root.Bokeh.set_log_level("warn")
      // Each renderer rewrites its style at each paint, and the page would work all styles out anew.
      root.Bokeh.require("core/dom").InlineStyleSheet.prototype._update = function (css) {
        if (css !== this.el.textContent) this.el.textContent = css
      }
      return root.Bokeh
    }))
  }
  return runtimes.get(version)
}

// A table would fit its columns again after each change of its rows, which takes as long as drawing
// them. Only a scroll bar that comes or goes calls for that.
function fitColumnsSparingly(table) {
  const fit = table.updateLayout.bind(table)
  let hadScrollBar
  table.updateLayout = (isReady, hasNewRows) => {
    const {height, row_height} = table.model
    const hasScrollBar = (table.data.getLength() + 1) * row_height > height
    if (!hasNewRows || hasScrollBar !== hadScrollBar) fit(isReady, hasNewRows)
    hadScrollBar = hasScrollBar
  }
}

class BridgeView {
  constructor(model, el) {
    this.model = model
    this.channel = model.get("layout") // see Scripted in bridge.py
    this.id = Math.random().toString(36).slice(2)
    this.host = el.appendChild(document.createElement("div"))
    this.host.className = "dx12lab-plot"
    this.host.style.cssText = "width: 100%; min-width: 0"
    el.style.width = "100%"
    this.work = Promise.resolve()
    this.outbox = new Map()
    this.receive = (message, buffers) => this.later(() => this.handle(message, buffers))
    this.channel.on("msg:custom", this.receive)
    this.themeWatch = new MutationObserver(() => setTimeout(() => this.followTheme(), 100))
    this.themeWatch.observe(document.body, {attributes: true})
    this.followZoom = () => {
      for (const view of this.views?.all_views() ?? []) if (view.canvas?.resize?.()) view.request_repaint()
    }
    visualViewport.addEventListener("resize", this.followZoom)

    // The kernel may be busy with later cells, so a stored picture is shown meanwhile.
    const runtime = loadRuntime(model.get("_version"), model.get("_runtime"))
    const {content, ids, buffers} = model.get("_snapshot")
    if (runtime && content) {
      this.later(async () => {
        await new Promise((resolve) => setTimeout(resolve, 150))
        if (!this.answered) await this.mount(JSON.parse(content), byId(ids, buffers))
      })
    }
    this.noteAnswer = (message) => { this.answered ||= message.view === this.id }
    this.channel.on("msg:custom", this.noteAnswer)
    this.greet()
  }

  later(step) {
    this.work = this.work.then(() => this.removed || step()).catch((error) => {
      // Bokeh's table cannot be built outside the page, which a view may leave at any moment.
      if (this.removed) return
      if (!this.host.isConnected) return this.greet()
      console.error(error)
      if (!this.doc) this.host.textContent = `The plot could not be drawn: ${error}`
    })
  }

  send(type, fields = {}) {
    this.model.send({type, view: this.id, ...fields})
  }

  greet() {
    this.isLive = false
    this.send("hello", {runtime: !runtimes.has(this.model.get("_version"))})
  }

  async handle(message, buffers) {
    const isMine = message.view === this.id
    if (message.type === "document" && isMine) {
      loadRuntime(this.model.get("_version"), buffers[message.ids.length])
      this.isSending = false
      await this.mount(JSON.parse(message.content), byId(message.ids, buffers), true)
      this.sequence = message.sequence
      this.isLive = true
      this.host.dataset.live = "true"
      this.flush()
    } else if (message.type === "patch" && this.isLive) {
      // The server drops messages that come too fast; a new document makes up for them.
      if (message.sequence !== ++this.sequence) return this.greet()
      const events = JSON.parse(message.content)
      const news = isMine ? events.slice(message.echoes) : events
      if (news.length) this.apply(news, byId(message.ids, buffers))
      if (isMine) {
        this.isSending = false
        this.flush()
      }
    }
  }

  apply(events, buffers) {
    const known = this.doc._all_models.size
    this.doc.apply_json_patch({events}, buffers)
    if (this.doc._all_models.size !== known) this.followTheme()
    this.host.dataset.patches = Number(this.host.dataset.patches ?? 0) + 1
  }

  async mount(json, buffers, isLive = false) {
    const Bokeh = await runtimes.get(this.model.get("_version"))
    while (!this.host.isConnected) {
      if (this.removed) return
      await new Promise((resolve) => setTimeout(resolve, 100))
    }
    this.host.style.minHeight = `${this.host.offsetHeight}px` // the page must not jump
    this.unmount()
    const {Document, documents} = Bokeh.require("document")
    this.documents = documents
    this.doc = Document.from_json(json, [], buffers)
    this.inked = new Set()
    this.followTheme()
    if (isLive) this.doc.on_change((event) => this.queue(event))
    const {add_document_standalone} = Bokeh.require("embed/standalone")
    this.views = await add_document_standalone(this.doc, this.host)
    for (const view of this.views.all_views()) if (view.updateLayout) fitColumnsSparingly(view)
    this.host.style.minHeight = ""
    this.host.bokeh = {doc: this.doc, views: this.views}
  }

  unmount() {
    if (!this.doc) return
    this.outbox.clear()
    this.doc._callbacks.clear()
    this.views?.clear()
    this.doc.clear({sync: false})
    this.doc._cancel_recompute_all_models()
    this.documents.splice(this.documents.indexOf(this.doc), 1)
    this.host.replaceChildren()
    this.doc = this.views = this.host.bokeh = null
  }

  followTheme() {
    if (!this.doc) return
    for (const model of this.doc.all_models) {
      for (const property of model) {
        if (!property.attr.endsWith("text_color") || property.is_unset) continue
        const value = property.get_value()
        if ((value?.value ?? value) === INK) this.inked.add(property)
      }
    }
    const ink = getComputedStyle(this.host).getPropertyValue("--jp-ui-font-color1").trim()
    if (!/^(#|rgb|white|black)/.test(ink)) return
    for (const {obj, attr} of this.inked) obj.setv({[attr]: ink}, {sync: false})
  }

  // One patch is in flight at a time, and only the newest value of each property waits.
  queue(event) {
    if (!event.sync || event.msg_data?.event_name === "document_ready") return
    const key = event.attr ? `${event.model.id} ${event.attr}` : Symbol()
    this.outbox.delete(key)
    this.outbox.set(key, event)
    setTimeout(() => this.flush())
  }

  flush() {
    if (!this.isLive || this.isSending || !this.outbox.size) return
    this.doc._new_models.clear() // every model came from the kernel
    const patch = this.doc.create_json_patch([...this.outbox.values()])
    this.outbox.clear()
    this.isSending = true
    this.send("patch", {content: JSON.stringify(patch)})
  }

  remove() {
    this.removed = true
    this.isLive = false
    this.channel.off("msg:custom", this.receive)
    this.channel.off("msg:custom", this.noteAnswer)
    this.themeWatch.disconnect()
    visualViewport.removeEventListener("resize", this.followZoom)
    this.work.then(() => this.unmount())
  }
}

export default {
  render({model, el}) {
    for (const id of model.get("neighbours")) releaseOnClosing(model.widget_manager, id)
    const view = new BridgeView(model, el)
    return () => view.remove()
  },
}
