// Every page works without this script. It keeps the page up to date, and adds the keys and the header's choices.
"use strict";

const REFRESH_MS = 5000;
const root = document.documentElement;
const byId = (id) => document.getElementById(id);

function remember(name, value) {
  document.cookie = `gpucast-${name}=${value}; max-age=31536000; samesite=lax`;
}

let tag = "";
let failingSince = null;

// Replaces each part marked data-live that has changed. The focus, open details and scrolled tables stay as they were.
function adopt(fresh) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next) continue;
    for (const details of part.querySelectorAll("details[open]")) fresh.getElementById(details.id)?.setAttribute("open", "");
    if (next.innerHTML === part.innerHTML) continue;
    const stops = (element) => [...element.querySelectorAll("a, summary, button")];
    const focused = part.contains(document.activeElement) ? document.activeElement : null;
    const place = stops(part).indexOf(focused);
    const scrolled = [...part.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
    part.replaceWith(next);
    next.querySelectorAll(".scroll").forEach((box, i) => { box.scrollLeft = scrolled[i] ?? 0; });
    if (focused) {
      const same = [stops(next)[place], ...stops(next)].find((stop) => stop?.getAttribute("href") === focused.getAttribute("href"));
      (same ?? stops(next)[place])?.focus({ preventScroll: true });
    }
  }
}

async function refresh() {
  try {
    const response = await fetch(location.href, { headers: tag ? { "If-None-Match": tag } : {}, cache: "no-store", signal: AbortSignal.timeout(20000) });
    if (response.status !== 304) {
      const text = await response.text();
      if (!response.ok) throw new Error(text.slice(0, 200).trim() || response.statusText);
      tag = response.headers.get("ETag");
      adopt(new DOMParser().parseFromString(text, "text/html"));
    }
    failingSince = null;
  } catch (error) {
    failingSince ??= new Date();
    const at = failingSince.toLocaleTimeString([], { timeZone: byId("zone").value });
    const why = error instanceof TypeError || error.name === "TimeoutError" ? "the server does not answer" : error.message;
    byId("offline").textContent = `Not updated since ${at}: ${why}. Trying again.`;
  }
  byId("offline").hidden = !failingSince;
}

async function keepFresh() {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    // Someone who is selecting text would lose it.
    if (!document.hidden && getSelection().isCollapsed) await refresh();
  }
}

function withZone(href, zone) {
  const address = new URL(href, location);
  address.searchParams.set("tz", zone);
  return address.href;
}

// A zone that someone picks goes into the address, and into each link and form that is not drawn again.
function putInLinks(zone) {
  history.replaceState(null, "", withZone(location, zone));
  for (const link of document.querySelectorAll("a[href]:not([href^='#'])")) link.href = withZone(link.href, zone);
  for (const option of document.querySelectorAll("#cluster option")) option.value = withZone(option.value, zone);
  for (const form of document.querySelectorAll("form[action]")) {
    if (form.method === "post") form.action = withZone(form.action, zone);
    else (form.elements.tz ?? form.appendChild(Object.assign(document.createElement("input"), { type: "hidden", name: "tz" }))).value = zone;
  }
}

function chooseZone(zone) {
  remember("tz", zone);
  byId("zone").value = zone;
  tag = "";
  if (byId("footer")) refresh();
}

function offerZones() {
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zones = new Set([root.dataset.zone, own, "UTC", ...Intl.supportedValuesOf("timeZone")]);
  byId("zone").replaceChildren(...[...zones].map((zone) => new Option(zone)));
  byId("zone").addEventListener("change", (event) => {
    putInLinks(event.target.value);
    chooseZone(event.target.value);
  });
  const chosen = document.cookie.includes("gpucast-tz=") || new URL(location).searchParams.has("tz");
  if (!chosen && own !== root.dataset.zone) chooseZone(own);
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  remember("theme", root.dataset.theme);
}

// A page that is not served securely has no clipboard API, so there the older command copies the selection.
async function copyLines(button) {
  const lines = button.previousElementSibling;
  let copied = true;
  try {
    await navigator.clipboard.writeText(lines.textContent);
  } catch {
    getSelection().selectAllChildren(lines);
    copied = document.execCommand("copy");
    if (copied) getSelection().removeAllRanges();
  }
  button.textContent = copied ? "Copied" : "Press Ctrl-C";
  setTimeout(() => { button.textContent = "Copy"; }, 2000);
}

let lastKey = "";

function onKey(event) {
  const control = event.ctrlKey || event.metaKey;
  if (control && event.key === "Enter") event.target.form?.requestSubmit();
  if (control || event.altKey || event.target.matches("input, textarea, select")) return;
  const tabs = [...document.querySelectorAll("[data-key]")];
  const tabOf = (key) => tabs.find((link) => link.dataset.key === key);
  if (lastKey === "g" && tabOf(event.key)) {
    tabOf(event.key).click();
  } else if (event.key === "/") {
    event.preventDefault();
    const field = document.querySelector("input[type=search], textarea");
    if (field) field.focus(); else tabOf("j").click();
  } else if (event.key === "t") {
    switchTheme();
  } else if (event.key === "?") {
    byId("keys").showModal();
  }
  lastKey = event.key;
}

offerZones();
// Back may bring a page out of the browser's memory that was drawn in an earlier zone.
addEventListener("pageshow", (event) => { if (event.persisted && byId("footer")) location.reload(); });
addEventListener("keydown", onKey);
addEventListener("click", (event) => { if (event.target.matches("[data-copy]")) copyLines(event.target); });
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", () => byId("keys").showModal());
byId("cluster")?.addEventListener("change", (event) => location.assign(event.target.value));
if (byId("footer")) keepFresh();
