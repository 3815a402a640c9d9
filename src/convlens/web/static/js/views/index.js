// The views, in the order of their tabs.
//
// A view is { id, title, panels, create }. `create(choices)` returns { element, update, leave? }: `update` runs at
// each change of the settings while the view is on screen. A panel is { id, title, essential?, create }, and
// starts folded in a narrow window unless it is essential. There, a card of the class `lead` comes before the panels.

import { chainView } from "./chain.js";
import { mapsView } from "./maps.js";
import { networkView } from "./network.js";
import { pictureView } from "./picture.js";
import { stepsView } from "./steps.js";

export const VIEWS = [mapsView, pictureView, stepsView, chainView, networkView];
