// What is wrong with the page as it is laid out now.
(() => {
  const faults = [];
  const note = (element, fault) => faults.push(`${fault}: ${element.outerHTML.slice(0, 120)}`);
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const luminance = (colour) => {
    const linear = channels(colour).map((part) => (part <= 10.3 ? part / 3294.6 : ((part / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
  };
  const background = (element) => {
    const own = getComputedStyle(element).backgroundColor;
    return channels(own)[3] === 0 ? background(element.parentElement) : own;
  };
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push(`it is ${root.scrollWidth} wide`);
  if (document.querySelectorAll("h1").length !== 1) faults.push("it has not one h1");
  for (const element of document.querySelectorAll("body *")) {
    if (element.matches("img, script, iframe, style, [style], [onerror], [onfocus]")) note(element, "planted");
    if (element.matches("a[href]") && element.origin !== location.origin && element.protocol !== "file:") note(element, "leads away");
    if (!element.checkVisibility()) continue;
    if (element.matches("input") && !element.labels.length && !element.ariaLabel) note(element, "no label");
    if (![...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim())) continue;
    const [dark, light] = [getComputedStyle(element).color, background(element)].map(luminance).sort((a, b) => a - b);
    if ((light + 0.05) / (dark + 0.05) < 4.5) note(element, "contrast below 4.5");
  }
  if (window.planted) faults.push("planted code ran");
  return { faults, luminance: luminance(background(document.body)) };
})()
