const PATHS = {
  archive: "M3 5h18v4H3zM5 9v10h14V9M10 13h4",
  plus: "M12 5v14M5 12h14",
  check: "M5 13l4 4L19 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  decisions: "M4 13l2-8h12l2 8v6H4zM4 13h5l1 2h4l1-2h5",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  folder: "M3 6h6l2 2h10v11H3z",
  good: "M4 11h4v9H4zM8 11l4-7 2 1-1 5h7l-2 10H8",
  bad: "M4 13h4V4H4zM8 13l4 7 2-1-1-5h7L18 4H8",
  inbox: "M3 6h18v12H3zM3 7l9 6 9-6",
  knowledge: "M12 6c-2-1.5-5-2-9-2v14c4 0 7 .5 9 2 2-1.5 5-2 9-2V4c-4 0-7 .5-9 2zM12 6v14",
  library: "M4 4h4v16H4zM8 7h4v13H8zM14 7l4-1 3 13-4 1z",
  memory: "M6 4h12v17l-6-4-6 4z",
  menu: "M4 7h16M4 12h16M4 17h16",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  models: "M6 6h12v12H6zM10 10h4v4h-4zM9 3v3M15 3v3M9 18v3M15 18v3M3 9h3M3 15h3M18 9h3M18 15h3",
  more: "M5 11.5v1M12 11.5v1M19 11.5v1",
  next: "M10 6l6 6-6 6",
  people:
    "M9 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6M3 19a6 5 0 0 1 12 0M16 5a3 3 0 0 1 0 6M18 14.5a6 5 0 0 1 3 4.5",
  previous: "M14 6l-6 6 6 6",
  regenerate: "M19 12a7 7 0 1 1-2.5-5.400L19 9M19 4v5h-5",
  browser: "M3 5h18v14H3zM3 9h18M6 7h.01M9 7h.01",
  search: "M11 5a6 6 0 1 0 0 12 6 6 0 0 0 0-12M15.5 15.5L20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  skills: "M13 3L5 14h6l-1 7 9-11h-6z",
  speaker: "M4 9h4l5-4v14l-5-4H4zM17 8a6 6 0 0 1 0 8",
  stop: "M7 7h10v10H7z",
  tasks: "M4 7l2 2 3-4M13 7h7M4 17l2 2 3-4M13 17h7",
  terminal: "M3 5h18v14H3zM7 10l3 2-3 2M12 15h4",
  tools: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  timeline: "M4 6h8M8 12h9M13 18h7",
  voice: "M4 10v4M8 7v10M12 4v16M16 7v10M20 10v4",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

interface Props {
  icon: IconName;
  label: string;
  onClick: () => void;
  disabled?: boolean;
  pressed?: boolean;
}

export function IconButton({ icon, label, onClick, disabled, pressed }: Props) {
  return (
    <button
      type="button"
      class="icon-button"
      title={label}
      aria-label={label}
      aria-pressed={pressed}
      disabled={disabled}
      onClick={() => onClick()}
    >
      <Icon name={icon} />
    </button>
  );
}
