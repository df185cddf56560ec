// Browsers refuse workers to pages opened from disk, so there the search runs in a hidden frame.
// The offline plugin knows this file by its name, and then fetches no such script from the web.
if (location.protocol === "file:") {
  window.Worker = class extends EventTarget {
    constructor(url) {
      super();
      const frame = Object.assign(document.createElement("iframe"), { hidden: true });
      const appended = new Promise((done) => (frame.onload = done));
      frame.srcdoc = `<script src="${url}"></script>`;
      document.body.append(frame);
      this.scope = appended.then(() => {
        frame.contentWindow.postMessage = (data) =>
          this.dispatchEvent(new MessageEvent("message", { data }));
        return frame.contentWindow;
      });
    }

    postMessage(data) {
      this.scope.then((scope) => scope.dispatchEvent(new MessageEvent("message", { data })));
    }
  };
}
