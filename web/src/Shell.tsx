import { useState } from "preact/hooks";
import { ChatPage } from "./chat/ChatPage";
import { ListsContext, useListsSource } from "./chat/finding/lists";
import { SearchDialog } from "./chat/finding/SearchDialog";
import { Sidebar } from "./chat/finding/Sidebar";
import { NewChatPage } from "./chat/NewChatPage";
import mark from "./mark.svg";
import { Notices } from "./Notices";
import { DueReminders } from "./pages/inbox/DueReminders";
import { Link, usePath } from "./router";
import { hasInbox, useAccount, useGrant } from "./ui/account";
import { Icon } from "./ui/Icon";
import { lazy } from "./ui/lazy";
import { useEvent } from "./ui/useEvent";

const AccountPage = lazy(() => import("./pages/AccountPage"));
const AdminPage = lazy(() => import("./pages/AdminPage"));
const ArchivePage = lazy(() => import("./chat/finding/ArchivePage"));
const BrowserPage = lazy(() => import("./pages/BrowserPage"));
const CollectionPage = lazy(() => import("./pages/CollectionPage"));
const DecisionsPage = lazy(() => import("./chat/decisions/DecisionsPage"));
const DocumentPage = lazy(() => import("./pages/DocumentPage"));
const KnowledgePage = lazy(() => import("./pages/KnowledgePage"));
const LibraryPage = lazy(() => import("./pages/LibraryPage"));
const MemoriesPage = lazy(() => import("./pages/MemoriesPage"));
const MemoryPage = lazy(() => import("./pages/MemoryPage"));
const ModelsPage = lazy(() => import("./pages/ModelsPage"));
const NewTaskPage = lazy(() => import("./pages/NewTaskPage"));
const ProjectPage = lazy(() => import("./pages/ProjectPage"));
const SignedInPage = lazy(() => import("./pages/SignedInPage"));
const SkillPage = lazy(() => import("./pages/SkillPage"));
const SkillsPage = lazy(() => import("./pages/SkillsPage"));
const TaskPage = lazy(() => import("./pages/TaskPage"));
const TasksPage = lazy(() => import("./pages/TasksPage"));
const TimelinePage = lazy(() => import("./pages/TimelinePage"));
const ToolsPage = lazy(() => import("./pages/ToolsPage"));
const UsagePage = lazy(() => import("./pages/UsagePage"));
const UnattendedPages = lazy(() => import("./pages/UnattendedPages"));
const WorkspacePage = lazy(() => import("./pages/WorkspacePage"));

function CurrentPage() {
  const [, section, id, part] = usePath().split("/");
  const { admin, grants } = useAccount();
  if (!section) return <NewChatPage />;
  if (section === "chats" && id && !part) return <ChatPage key={id} id={id} />;
  if (section === "chats" && id && part === "workspace" && grants.includes("workspace"))
    return <WorkspacePage key={id} chatId={id} />;
  if (section === "runs" && id) return <TimelinePage key={id} runId={id} />;
  if (section === "projects" && id) return <ProjectPage key={id} id={id} />;
  if (section === "decisions") return <DecisionsPage id={id} />;
  if (section === "tools") return id === "signed-in" ? <SignedInPage /> : <ToolsPage />;
  if (section === "tasks" && id && id !== "new") return <TaskPage key={id} id={id} />;
  if (section === "tasks" && grants.includes("tasks")) return id ? <NewTaskPage /> : <TasksPage />;
  if (hasInbox(grants) && ["inbox", "schedules", "alerts", "outputs"].includes(section))
    return <UnattendedPages section={section} id={id} />;
  if (section === "archive") return <ArchivePage />;
  if (section === "account") return <AccountPage />;
  if (section === "models") return <ModelsPage />;
  if (section === "usage") return <UsagePage />;
  if (section === "library" && grants.includes("library")) return <LibraryPage />;
  if (section === "browser" && grants.includes("browser")) return <BrowserPage />;
  if (section === "documents" && id) return <DocumentPage key={id} id={id} />;
  if (section === "knowledge" && grants.includes("knowledge"))
    return id ? <CollectionPage key={id} id={id} /> : <KnowledgePage />;
  if (section === "memory" && grants.includes("memory"))
    return id ? <MemoryPage key={id} id={id} /> : <MemoriesPage />;
  if (section === "skills" && grants.includes("skills"))
    return id ? <SkillPage key={id} name={id} /> : <SkillsPage />;
  if (section === "admin" && admin) return <AdminPage section={id} name={part} />;
  return (
    <div class="empty column">
      <h1>This page is not open to you</h1>
      <p class="hint">
        If you need it, ask your admin. <Link to="/">Start a chat</Link>
      </p>
    </div>
  );
}

export function Shell() {
  const [menuOpen, setMenuOpen] = useState(false);
  const [searching, setSearching] = useState(false);
  const lists = useListsSource();
  const hasReminders = useGrant("schedules");
  const { decisions, proposedMemories, proposedSkills } = lists;
  const somethingWaits =
    [decisions, proposedMemories, proposedSkills].some((list) => list.data?.items.length) ||
    Boolean(lists.inbox.data?.unread);
  useEvent("popstate", () => setMenuOpen(false));
  useEvent("keydown", (event: KeyboardEvent) => {
    if (event.key === "Escape" && !document.querySelector("dialog, [popover]")) setMenuOpen(false);
    if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    setSearching(true);
  });

  return (
    <ListsContext.Provider value={lists}>
      <div class="shell" data-menu-open={menuOpen}>
        <header class="bar">
          <button
            type="button"
            class="skip"
            onClick={() => document.querySelector("main")?.focus()}
          >
            Skip to the page
          </button>
          <button
            type="button"
            class="icon-button"
            aria-label="Menu"
            aria-expanded={menuOpen}
            onClick={() => setMenuOpen(!menuOpen)}
          >
            <Icon name={menuOpen ? "close" : "menu"} />
            {!menuOpen && somethingWaits && <span class="dot" />}
          </button>
          <img src={mark} alt="" width="24" height="24" />
          <strong>Freehold</strong>
        </header>
        <Sidebar onSearch={() => setSearching(true)} />
        <main tabIndex={-1}>
          <Notices offline={lists.recent.error?.status === 0} />
          {hasReminders && <DueReminders />}
          <CurrentPage />
        </main>
        {searching && <SearchDialog onClose={() => setSearching(false)} />}
      </div>
    </ListsContext.Provider>
  );
}
