// What the server has said about the model that Network runs. The view and its panels all depend on that.

import { Query } from "./api.js";
import { picked, refresh, settings } from "./settings.js";

let answer = null;

function hear(heard) {
  answer = heard;
  refresh();
}

const query = new Query("network", null, hear, {
  onRefusal: () => hear({ model: settings.model, kind: "refused" }),
});

export const askAboutNetwork = () => query.ask(picked(["model"]));

/** Its `kind` is "trained", "onnx" or "refused". Until the server has answered, it has none. */
export const aboutNetwork = () => (answer?.model === settings.model ? answer : {});
