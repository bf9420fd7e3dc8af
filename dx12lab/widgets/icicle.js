// The browser's half of icicle.py. `IciclePicture` comes from the script that precedes this.

export default {
  render({model, el}) {
    for (const id of model.get("neighbours")) releaseOnClosing(model.widget_manager, id)
    let picture = new IciclePicture(el, {
      onFocus: (focus) => model.send({focus}),
      onSelect: (id) => model.send({selection: [id]}),
    })
    const show = () => picture.show(JSON.parse(model.get("picture")))
    model.on("change:picture", show)
    show()
    // anywidget keeps `el` and this function, so neither may keep the page's elements.
    return () => {
      model.off("change:picture", show)
      el.replaceChildren()
      picture = null
    }
  },
}
