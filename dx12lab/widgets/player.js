// The browser's half of player.py.

export default {
  render({model, el}) {
    let timer, button = el.appendChild(document.createElement("button"))
    button.className = "jupyter-button dx12lab-play"
    button.style.cssText = "width: 64px; margin: 2px"
    const stop = () => {
      timer = clearInterval(timer)
      button.textContent = "Play"
    }
    button.onclick = async () => {
      const slider = await model.widget_manager.get_model(model.get("slider"))
      if (timer || slider.get("disabled")) return stop()
      const advance = (next = slider.get("value") + slider.get("step")) => {
        if (slider.get("disabled") || next > slider.get("max")) return stop()
        slider.set("value", next)
        slider.save_changes()
      }
      button.textContent = "Pause"
      timer = setInterval(() => advance(), model.get("interval"))
      advance(slider.get("value") < slider.get("max") ? undefined : slider.get("min"))
    }
    stop()
    // anywidget keeps `el` and this function, so neither may keep the page's elements.
    return () => {
      stop()
      el.replaceChildren()
      button = null
    }
  },
}
