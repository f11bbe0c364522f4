// The slider counts changes, but an address must name a time: a change that is learnt of late shifts the count.
// app.js fetches the pages. This decides what the form sends, and then puts the time in the address.
(() => {
  "use strict";

  const isAtEnd = (slider) => slider.value === slider.max;
  let followsNow = false;

  document.addEventListener("formdata", ({ target: form, formData }) => {
    const slider = form.elements.step;
    if (!slider) return;
    const hasMoved = slider.value !== form.dataset.step;
    if (hasMoved) formData.delete("at");
    if (!hasMoved || isAtEnd(slider)) formData.delete("step");
  });

  // While the slider has the focus, no page that arrives late moves it. Not every browser gives it that on a drag.
  for (const name of ["focusin", "input"]) {
    document.addEventListener(name, ({ target }) => {
      if (target.id !== "step") return;
      followsNow = isAtEnd(target);
      target.focus();
    });
  }

  function settle() {
    const form = document.getElementById("time");
    if (!form) return;
    if (new URLSearchParams(location.search).has("step")) history.replaceState(null, "", form.dataset.url);
    // Nor do new changes, which would leave it short of "now".
    const { step: slider, at } = form.elements;
    if (followsNow && !at.value && slider === document.activeElement) slider.value = slider.max;
  }

  document.addEventListener("memtap:updated", settle);
  settle();
})();
