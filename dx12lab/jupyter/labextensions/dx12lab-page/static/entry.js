// What JupyterLab and Voila have no setting for. Both load this.
{
  const config = JSON.parse(document.getElementById("jupyter-config-data").text)
  const WIDGET = "application/vnd.jupyter.widget-view+json"
  const RUN_ALL = /:(restart-(and-)?)?run-all(-cells)?$/
  const LESSON = /(^|\/)\d\d_[^/]*\.ipynb$/

  function say(text) {
    document.querySelector(".dx12lab-stopped")?.remove()
    if (!text) return
    const banner = document.body.appendChild(document.createElement("div"))
    Object.assign(banner, {className: "dx12lab-stopped", role: "alert", textContent: text})
    banner.style.cssText = "position: fixed; inset: 0 0 auto; z-index: 100000; padding: 12px;"
      + "background: #9c3d00; color: white; font: 15px sans-serif; text-align: center"
  }

  // The app's page has one kernel, and is of no use without it.
  async function watchServer(app) {
    let hasRestarted = false
    app.widgetManagerPromise?.promise.then(({kernel}) => kernel.statusChanged.connect((_, status) => {
      hasRestarted ||= status.endsWith("restarting")
    }))
    const address = config.baseUrl + (config.kernelId ? `api/kernels/${config.kernelId}` : "api/status")
    for (let status = 200; status !== 404 && !hasRestarted;) {
      say(status === 200 ? "" : "dx12lab has stopped or cannot be reached, so this page does nothing. "
        + "Start it again, and open the link that it prints.")
      await new Promise((resolve) => setTimeout(resolve, 2000))
      status = await fetch(address, {cache: "no-store"}).then((answer) => answer.status, () => 0)
    }
    say("The Python behind this page has ended, so the page does nothing. Reload it.")
  }

  // A widget of an earlier kernel would read "model not found". True if any widget is alive.
  async function retireWidgets(panel, kernel) {
    const {content: {comms}} = await kernel.requestCommInfo({target_name: "jupyter.widget"})
    const stored = JSON.stringify(panel.model.getMetadata("widgets") ?? {})
    let isAnyAlive = false
    for (const {outputs} of panel.model.cells) {
      for (let at = 0; at < outputs?.length; at++) {
        const {data} = outputs.get(at), id = data[WIDGET]?.model_id
        if (!id || stored.includes(id)) continue
        if (id in comms) isAnyAlive = true
        else outputs.set(at, {output_type: "display_data", metadata: {}, data: {
          "text/plain": `${data["text/plain"] ?? ""}\nRun this cell to bring the view back.`,
        }})
      }
    }
    return isAnyAlive
  }

  // Only the server's own code is ever run. If its cell was edited, a new one goes above.
  async function showFile(panel, kernel, {code, variable}) {
    const probe = kernel.requestExecute({code: "", silent: true, user_expressions: {it: `${variable}.comm.comm_id`}})
    const isOpen = (await probe.done).content.user_expressions?.it.status === "ok"
    const find = () => panel.content.widgets.find((cell) => cell.model.sharedModel.getSource() === code)
    if (!find()) panel.model.sharedModel.insertCell(0, {cell_type: "code", source: code})
    const {model, outputArea} = find()
    Object.assign(model, {trusted: true, executionState: "running"})
    // After a reload the same workbench is shown again, with its selection.
    outputArea.future = kernel.requestExecute({code: isOpen ? variable : code}, false)
    const {content} = await outputArea.future.done
    Object.assign(model, {executionCount: content.execution_count, executionState: "idle"})
  }

  async function tend(panel) {
    await Promise.all([panel.context.ready, panel.sessionContext.ready, panel.revealed])
    const kernel = panel.sessionContext.session?.kernel
    if (!kernel || await retireWidgets(panel, kernel)) return
    if (panel.context.path === config.dx12lab?.notebook) await showFile(panel, kernel, config.dx12lab)
  }

  // Run All ends at the last cell, but a lesson is read from the first.
  async function startAtTheTop(panel, running) {
    if (!LESSON.test(panel?.context?.path ?? "")) return
    const {content} = panel, goUp = () => {
      content.activeCellIndex = 0
      void content.scrollToItem(0)
    }
    let hasMoved = false
    for (const input of ["wheel", "pointerdown", "keydown"]) {
      content.node.addEventListener(input, () => (hasMoved = true), {once: true, passive: true})
    }
    const follow = (_, cell) => cell === content.widgets.at(-1) && !hasMoved && setTimeout(goUp)
    content.activeCellChanged.connect(follow)
    if (await running !== false && !hasMoved) goUp()
    content.activeCellChanged.disconnect(follow)
  }

  function activate(app) {
    void watchServer(app)
    app.docRegistry?.addWidgetExtension("Notebook", {createNew: (panel) => void tend(panel)})
    app.commands.commandExecuted.connect((_, {id, result}) => {
      if (RUN_ALL.test(id)) void startAtTheTop(app.shell.currentWidget, result)
    })
  }

  // The least that JupyterLab takes for a prebuilt extension.
  const plugin = {id: "dx12lab-page:plugin", autoStart: true, activate}
  window._JUPYTERLAB ??= {}
  window._JUPYTERLAB["dx12lab-page"] = {
    init() {},
    get: async () => () => ({__esModule: true, default: plugin}),
  }
}
