// The value of the point under the mouse or finger. Plotly's own labels are not used, since they parse markup.

const TOOLTIP_GAP = 14;
const pointer = { x: 0, y: 0, isTouch: false };

function showTooltip(...children) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...children);
  tooltip.hidden = false;
  const maxLeft = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
  const top = pointer.y - tooltip.offsetHeight - TOOLTIP_GAP;
  tooltip.style.left = `${Math.max(8, Math.min(pointer.x + TOOLTIP_GAP, maxLeft))}px`;
  tooltip.style.top = `${top < 0 ? pointer.y + TOOLTIP_GAP : top}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

function trackPointer({ clientX, clientY, pointerType, type, target }) {
  Object.assign(pointer, { x: clientX, y: clientY, isTouch: pointerType !== "mouse" });
  if (type === "pointerdown" && !target.closest("#tooltip")) hideTooltip();
}

addEventListener("pointermove", trackPointer, true);
addEventListener("pointerdown", trackPointer, true);
addEventListener("scroll", hideTooltip);
