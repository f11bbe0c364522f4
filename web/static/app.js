// Every view is a page with a URL. This script only fetches pages and morphs the open one into them,
// which keeps focus, scroll and what was typed. It never builds markup from text.
//
//   main[data-revision]        follows the recording
//   form[data-apply="input"]   applies as you type or slide; with "submit", when it is sent
//   a[data-apply]              is followed without leaving the page
//   form[data-post="URL"]      is sent to the API as JSON, with the button that was pressed
//     [data-with="ID"]         and with what was typed into that form, and not applied yet
//   [data-load="URL"]          is filled with that page's content
//   [data-keep]                has children that belong to another script; it hears "memtap:updated" on the document
//   a[data-resume]             leads to its page as it was last left in this tab
//   [data-row]                 is a stop for the keys j and k
(() => {
  "use strict";

  const POLL_MS = 1000;
  const TYPING_MS = 200;
  const REST_FACTOR = 3; // A slow page is refreshed less often, so that it cannot keep the server busy.

  const main = document.getElementById("main");
  const notice = document.getElementById("notice");
  const liveButton = document.getElementById("live");
  const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
  const addressOf = (url) => url.pathname + url.search;

  function say(message) {
    notice.textContent = message;
    notice.hidden = !message;
  }

  async function request(url, options) {
    let response;
    try {
      response = await fetch(url, options);
    } catch {
      throw new Error("memtap is not answering. Is it still running?");
    }
    if (response.status !== 401) return response;
    location.reload(); // The session has ended, so this page gives way to the sign-in form.
    throw new Error("You are signed out.");
  }

  async function fetchPage(url) {
    const response = await request(url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) return page;
    const message = page.getElementById("error")?.textContent ?? page.body.textContent;
    throw Object.assign(new Error(message), { isRefusal: response.status < 500 });
  }

  // Showing a page

  let shown = addressOf(location);
  let wanted = null;
  let showing = null;
  let missed = null; // A wish that the server could not answer. A live page tries it again.

  /** One request at a time, and the newest wish wins. `remember` is how the URL enters the history, if at all. */
  function show(url, { remember = null, keepTyped = true } = {}) {
    wanted = { url, remember, keepTyped };
    showing ??= showWanted().finally(() => (showing = null));
    return showing;
  }

  async function showWanted() {
    while (wanted) {
      const wish = wanted;
      const { url, remember, keepTyped } = wish;
      wanted = null;
      main.toggleAttribute("data-busy", Boolean(remember));
      try {
        const page = await fetchPage(url);
        if (remember && url !== addressOf(location)) history[remember](null, "", url);
        if (remember || !keepTyped || missed) say("");
        missed = null;
        shown = url;
        document.title = page.title;
        morph(main, page.getElementById("main"), keepTyped);
      } catch (error) {
        missed = error.isRefusal ? null : wish;
        say(error.message);
      }
    }
    main.removeAttribute("data-busy");
  }

  function morph(old, fresh, keepTyped) {
    const isTyped = (node) => node.matches("input:not([type=hidden], [type=range]), textarea, select, option");
    Idiomorph.morph(old, fresh, {
      ignoreActiveValue: keepTyped && document.activeElement.matches("input, textarea"),
      callbacks: {
        beforeNodeMorphed(node, next) {
          if (!(node instanceof Element)) return true;
          if (node.hasAttribute("data-keep") && node.id === next.id) return false;
          return !node.dataset.load || node.dataset.load !== next.dataset.load;
        },
        beforeAttributeUpdated(name, node) {
          if (name === "open") return false;
          return !(keepTyped && ["value", "checked", "selected"].includes(name) && isTyped(node));
        },
      },
    });
    updated();
  }

  const loaded = new WeakMap();

  async function fill(section) {
    const url = section.dataset.load;
    loaded.set(section, url);
    section.setAttribute("aria-busy", "true");
    let content;
    try {
      content = (await fetchPage(url)).getElementById("content").childNodes;
    } catch (error) {
      content = [Object.assign(document.createElement("p"), { className: "callout bad", textContent: error.message })];
    }
    if (loaded.get(section) !== url) return;
    section.replaceChildren(...content);
    section.removeAttribute("aria-busy");
    updated();
  }

  function resume() {
    try {
      for (const link of main.querySelectorAll("a[data-resume]")) {
        if (link.pathname === location.pathname) sessionStorage.setItem(link.pathname, location.search);
        link.search = sessionStorage.getItem(link.pathname) ?? "";
      }
    } catch {
      // The browser allows no storage, so the link leads to the plain page.
    }
  }

  function updated() {
    for (const section of main.querySelectorAll("[data-load]")) {
      if (loaded.get(section) !== section.dataset.load) fill(section);
    }
    resume();
    liveButton.hidden = !main.dataset.revision;
    document.dispatchEvent(new Event("memtap:updated"));
  }

  // Forms and links

  function urlOf(form, button) {
    const url = new URL(form.getAttribute("action") ?? location.pathname, location.href);
    url.search = new URLSearchParams([...new FormData(form, button)].filter(([, value]) => value !== ""));
    return addressOf(url);
  }

  async function post(form, button) {
    const edited = form.dataset.with && main.querySelector(`#${form.dataset.with}[data-edited]`);
    const given = new Map([...new FormData(form, button), ...(edited ? new FormData(edited) : [])]);
    const fields = Object.fromEntries([...given].filter(([, value]) => value !== ""));
    try {
      const response = await request(form.dataset.post, { method: "POST", body: JSON.stringify(fields) });
      if (!response.ok) throw new Error((await response.json()).error);
      say("");
      await (edited ? show(urlOf(edited), { remember: "pushState" }) : show(shown));
    } catch (error) {
      say(error.message);
    }
  }

  let typing;

  document.addEventListener("input", ({ target }) => {
    target.form?.toggleAttribute("data-edited", true); // Until the next page is morphed in.
    if (target.form?.dataset.apply !== "input") return;
    const apply = () => show(urlOf(target.form), { remember: "replaceState" });
    clearTimeout(typing);
    typing = setTimeout(apply, ["text", "search"].includes(target.type) ? TYPING_MS : 0);
  });

  document.addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    if (!form.matches("[data-apply], [data-post]")) return;
    event.preventDefault();
    if (form.dataset.post) post(form, submitter);
    else show(urlOf(form, submitter), { remember: "pushState" });
  });

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-apply]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    show(addressOf(new URL(link.getAttribute("href"), location.href)), { remember: "pushState", keepTyped: false });
  });

  addEventListener("popstate", () => {
    if (addressOf(location) !== shown) show(addressOf(location), { keepTyped: false });
  });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
    const rows = [...main.querySelectorAll("[data-row]")];
    const at = rows.indexOf(document.activeElement);
    const next = { "/": main.querySelector("[type=search], [type=text]"), j: rows[at + 1], k: rows[at - 1] }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
  });

  // Following the recording

  const isPaused = () => liveButton.getAttribute("aria-pressed") === "false";

  function showState(label, state) {
    liveButton.textContent = label;
    liveButton.dataset.state = state;
  }

  liveButton.addEventListener("click", () => {
    liveButton.setAttribute("aria-pressed", String(isPaused()));
    showState(isPaused() ? "Paused" : "Live", "");
  });

  async function follow() {
    const response = await request("/api/status");
    const { revision, pending, error } = await response.json();
    if (!response.ok) throw new Error(error);
    if (!isPaused()) showState(pending > 20 ? `${pending.toLocaleString("en")} calls behind` : "Live", "");
    // What is being read or aimed at stays where it is.
    const isInUse = showing || !getSelection().isCollapsed || main.querySelector("[data-row]:hover, :active");
    if (missed && !showing) await show(missed.url, missed);
    else if (revision !== main.dataset.revision && !isInUse && !isPaused()) await show(shown);
  }

  function lose(error) {
    missed ??= { url: shown };
    showState("Not connected", "lost");
    if (notice.textContent !== error.message) say(error.message); // Or a screen reader would repeat it.
  }

  async function keepFollowing() {
    for (let rest = POLL_MS; ; ) {
      await sleep(rest);
      const began = performance.now();
      if (main.dataset.revision && !document.hidden && !isPaused()) {
        await follow().catch(lose);
      }
      rest = Math.max(POLL_MS, REST_FACTOR * (performance.now() - began));
    }
  }

  updated();
  keepFollowing();
})();
