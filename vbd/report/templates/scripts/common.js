// The page's data, and helpers for the other scripts. All scripts are concatenated into one.
"use strict";
const readJson = id => JSON.parse(document.getElementById(id).textContent);
const pageData = readJson("page-data");
const embeddedPhotos = readJson("photo-data");

/** Create an element. String children become text nodes, so they are never parsed as HTML. */
function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Create an image from the embedded photo with this relative URL, or else from the file. */
function createPhoto(url) {
  const image = createElement("img", { alt: "", src: Object.hasOwn(embeddedPhotos, url) ? embeddedPhotos[url] : url });
  image.addEventListener("error", () => image.remove());
  return image;
}

/** Store a value in the current history entry, from which it is restored after a reload or Back. */
function saveViewState(name, value) {
  history.replaceState({ ...history.state, [name]: value }, "");
}

function loadViewState(name) {
  return history.state?.[name];
}
