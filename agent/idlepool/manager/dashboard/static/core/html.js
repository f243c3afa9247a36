// Every template comes from here. A value put into one is only ever text, so users' words cannot become markup.

export { html, nothing, render } from "../vendor/lit-html/lit-html.js";
export { keyed } from "../vendor/lit-html/directives/keyed.js";
export { repeat } from "../vendor/lit-html/directives/repeat.js";
