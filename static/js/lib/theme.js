import { signal } from "./preact.js";

/** "system", "light" or "dark". */
export const theme = signal(document.documentElement.dataset.theme);

export function setTheme(name) {
  localStorage.setItem("memchat.theme", name);
  document.documentElement.dataset.theme = name;
  theme.value = name;
}
