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

  for (const name of ["focusin", "input"]) {
    document.addEventListener(name, ({ target }) => {
      if (target.id === "step") followsNow = isAtEnd(target);
    });
  }

  function settle() {
    const form = document.getElementById("time");
    if (!form) return;
    if (new URLSearchParams(location.search).has("step")) history.replaceState(null, "", form.dataset.url);
    // A control that has the focus keeps its value, so new changes would leave the thumb behind.
    const slider = form.elements.step;
    if (followsNow && slider === document.activeElement) slider.value = slider.max;
  }

  document.addEventListener("memtap:updated", settle);
  settle();
})();
