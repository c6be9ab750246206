// Returns the text of elements whose contrast ratio with their background is below the WCAG minimum of 4.5:1.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const getLuminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const toLinear = (byte) => (byte <= 10 ? byte / 3294 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(toLinear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const getBackgroundColour = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? getBackgroundColour(element.parentElement) : colour;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const hasLowContrast = (element) => {
    const style = getComputedStyle(element);
    const ratio = getLuminance(element instanceof SVGElement ? style.fill : style.color) / getLuminance(getBackgroundColour(element));
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  return [...document.querySelectorAll("body :not(script, title)")].filter(hasText).filter(hasLowContrast).map((element) => element.textContent);
})()
