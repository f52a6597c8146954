import {byId} from './dom.js';

const tabs = [...document.querySelectorAll<HTMLElement>('[role="tab"]')];
const panelOf = (tab: HTMLElement) => tab.getAttribute('aria-controls')!;

export function showPanel(id: string): void {
  for (const tab of tabs) {
    const isShown = panelOf(tab) === id;
    tab.ariaSelected = String(isShown);
    tab.tabIndex = isShown ? 0 : -1;
    byId(panelOf(tab)).hidden = !isShown;
  }
}

export function setUpTabs(): void {
  tabs.forEach((tab, index) => {
    tab.onclick = () => showPanel(panelOf(tab));
    tab.onkeydown = event => {
      const target = {ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1}[event.key];
      if (target === undefined) return;
      event.preventDefault();
      const next = tabs.at(target % tabs.length)!;
      showPanel(panelOf(next));
      next.focus();
    };
  });
  showPanel(panelOf(tabs[0]!));
}
