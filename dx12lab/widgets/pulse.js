// The browser's half of pulse.py: asks for a beat, and asks again only once it has been answered.

const LOST_MS = 30_000 // an answer can be lost when the connection drops

export default {
  async render({model}) {
    await listen(model)
    let timer, frame
    const stop = () => {
      clearTimeout(timer)
      cancelAnimationFrame(frame)
    }
    // An animation frame comes after the last paint, and never in a hidden tab.
    const beatAfter = (ms) => {
      stop()
      if (model.get("running")) timer = setTimeout(() => (frame = requestAnimationFrame(beat)), ms)
    }
    const beat = () => {
      model.send("beat")
      beatAfter(LOST_MS)
    }
    const restart = () => beatAfter(0)
    const answered = ({wait}) => beatAfter(1000 * wait)
    model.on("msg:custom", answered)
    model.on("change:running", restart)
    restart()
    return () => {
      stop()
      model.off("msg:custom", answered)
      model.off("change:running", restart)
    }
  },
}
