// Work under way. Once it has taken long enough to notice, the page says so and fades what it will replace.

const NOTICED_MILLISECONDS = 300;
const late = new Set();
let running = 0;

/** Marks the page as busy, for screen readers, for as long as `work` takes. */
export async function busyWith(work) {
  const mark = (step) => document.querySelector("main").setAttribute("aria-busy", (running += step) > 0);
  mark(1);
  try {
    return await work();
  } finally {
    mark(-1);
  }
}

/** Returns the function that ends the wait. `onLate(isLate)` hears when it starts and stops being shown. */
export function startWaiting({ label, element, onLate }) {
  const wait = { label, element };

  function show(isLate) {
    if (isLate) late.add(wait);
    else if (!late.delete(wait)) return;
    element?.classList.toggle("waiting", [...late].some((each) => each.element === element));
    const labels = [...late].map((each) => each.label).filter(Boolean);
    document.getElementById("working").textContent = late.size ? (labels.at(-1) ?? "Computing…") : "";
    onLate?.(isLate);
  }

  // What follows an upload is part of the same wait.
  const delay = [...late].some((each) => each.label) ? 0 : NOTICED_MILLISECONDS;
  const timer = setTimeout(show, delay, true);
  return () => {
    clearTimeout(timer);
    show(false);
  };
}

/** As `busyWith`, for work that the user started and waits for. */
export async function waitFor(label, element, work) {
  const done = startWaiting({ label, element });
  try {
    return await busyWith(work);
  } finally {
    done();
  }
}
