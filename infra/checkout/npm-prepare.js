// npm runs this after it has installed a checkout's dependencies, and before it packs one or installs one from git.
import { prepareForNpm } from "./prepare.js";

prepareForNpm();
