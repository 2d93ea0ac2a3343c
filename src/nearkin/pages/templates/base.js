// The table's text only ever enters the page as text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("page-data")?.textContent ?? "null");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const strong = (text) => element("strong", "", text);
const small = (...children) => element("p", "small", ...children);
const textCell = (tag, kind, ...content) => element(tag, kind, element("span", "text", ...content));
const cellText = (text) => text || element("span", "gap", "empty");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const isUnnamed = (name, row) => row < 0 || [`Row ${row}`, `New row ${row}`].includes(name);

// A row's name, and its number unless that is all it has.
function titled(name, row, node = name) {
  return isUnnamed(name, row) ? [node] : [node, " ", element("span", "aside", `row ${row}`)];
}

const longestWord = (text) => Math.max(...text.split(/(?<=-)| /).map((word) => word.length));
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// Returns a test for texts that hold every word of `typed`, whatever their case and accents.
function matcherOf(typed) {
  const words = folded(typed).split(/\s+/);
  return (text) => {
    const known = folded(text);
    return words.every((word) => known.includes(word));
  };
}

// Returns the pieces of `text`, in which the words of `phrase` are marked.
function withMarks(text, phrase) {
  const pieces = (words) => words.split(/([\p{L}\p{N}\p{M}]+)/u); // Every second one is a word.
  const named = new Set(pieces(folded(phrase)));
  return pieces(text).map((piece, place) => (place % 2 && named.has(folded(piece)) ? element("mark", "", piece) : piece));
}

function tableOf(className, headings, lines) {
  return element("table", className, element("thead", "", headings), element("tbody", "", ...lines));
}

function bar(share, className = "") {
  const node = element("span", `bar ${className}`);
  node.style.width = `${100 * share}%`;
  return node;
}

function placed(node, position) {
  node.style.left = `${100 * position}%`;
  return node;
}

// Phones and some desktops hide scroll bars, so a box that scrolls sideways has to say so.
const overflows = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const box = target.closest(".scroll");
    const isWider = box.scrollWidth > box.clientWidth + 1;
    requestAnimationFrame(() => {
      box.previousElementSibling.classList.toggle("needed", isWider);
      box.tabIndex = isWider ? 0 : -1;
    });
  }
});

function addCue(box) {
  box.before(element("p", "cue", "Scroll sideways for more →"));
  overflows.observe(box);
  overflows.observe(box.firstElementChild);
}

function scrolling(table) {
  const box = element("div", "scroll", table);
  const wrapper = element("div", "", box);
  addCue(box);
  return wrapper;
}

document.querySelectorAll(".scroll").forEach(addCue);
