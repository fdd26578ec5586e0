// Keyboard and pointer input. Feedback cannot be undone, so only a deliberate press or tap gives it.

const getElement = (id) => document.getElementById(id);

// `commands` has sendFeedback(value), togglePause() and changeSpeed(indexOffset).
export function bindInput(commands) {
  bindKeys(commands);
  bindFeedbackButton(getElement("good"), () => commands.sendFeedback(1));
  bindFeedbackButton(getElement("bad"), () => commands.sendFeedback(-1));
  // A clicked button does not take the focus, which would let Enter repeat it, and releases the slider's.
  for (const button of document.querySelectorAll("header button, #session button")) {
    button.addEventListener("mousedown", (event) => {
      event.preventDefault();
      document.activeElement.blur();
    });
  }
}

function bindKeys({ sendFeedback, togglePause, changeSpeed }) {
  const slider = getElement("speed");
  const pageBindings = {
    arrowup: () => sendFeedback(1),
    arrowdown: () => sendFeedback(-1),
    g: () => sendFeedback(1),
    b: () => sendFeedback(-1),
    " ": togglePause,
    arrowleft: () => changeSpeed(-1),
    arrowright: () => changeSpeed(1),
  };
  const sliderBindings = {
    ...pageBindings,
    arrowup: () => changeSpeed(1),
    arrowdown: () => changeSpeed(-1),
    escape: () => slider.blur(),
    " ": () => {
      slider.blur();
      togglePause();
    },
  };
  // In the dialog and on the last screen, keys keep their default behavior.
  const areBindingsActive = () => !getElement("finish-dialog").open && !getElement("session").hidden;

  addEventListener("keydown", (event) => {
    // A held key would click the focused button at each repeat.
    if (event.repeat && ["Enter", " "].includes(event.key)) event.preventDefault();
    const handler = (event.target === slider ? sliderBindings : pageBindings)[event.key.toLowerCase()];
    const extendsSelection = event.shiftKey && event.key.startsWith("Arrow");
    if (!handler || !areBindingsActive() || extendsSelection || hasModifier(event)) return;
    event.preventDefault();
    if (!event.repeat) handler();
  });
  // Space only pauses, whichever button has the focus. Firefox clicks a button at the key's release.
  addEventListener("keyup", (event) => event.key === " " && areBindingsActive() && event.preventDefault());
}

// A mouse counts at the press, since its release is several frames later. A touch may still become a scroll, a zoom
// or a long press, so it counts at the click event, which the browser sends only for a tap.
function bindFeedbackButton(button, sendFeedback) {
  let isMousePress = false;
  button.addEventListener("pointerdown", (event) => {
    isMousePress = event.pointerType === "mouse";
    if (isMousePress && event.button === 0 && !hasModifier(event)) sendFeedback();
  });
  // A click with detail 0 comes from the keyboard.
  button.addEventListener("click", (event) => (event.detail === 0 || !isMousePress) && sendFeedback());
}

function hasModifier(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}
