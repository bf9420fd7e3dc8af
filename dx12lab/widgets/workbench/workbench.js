// The browser's half of workbench.py: it says when the answer is on the page, and saves reports.

export default {
  render({model}) {
    const watch = () => model.get("neighbours").forEach((id) => releaseOnClosing(model.widget_manager, id))
    model.on("change:neighbours", watch) // tabs are built later
    watch()
    const channel = model.get("layout") // see Scripted in bridge.py
    const save = (message, [page]) => {
      if (message.isSaved) return // by another view of the same workbench
      message.isSaved = true
      const link = document.createElement("a")
      link.href = URL.createObjectURL(new Blob([page], {type: "text/html"}))
      link.download = message.name
      link.click()
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000)
    }
    channel.on("msg:custom", save)
    model.send("shown")
    return () => {
      model.off("change:neighbours", watch)
      channel.off("msg:custom", save)
    }
  },
}
