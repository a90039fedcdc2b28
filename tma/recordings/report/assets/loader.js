// Run Plotly from a blob, which the browser compiles on another thread while this one decodes the data.
// The first line is V8's hint to compile it all there. Inline, it would block the page for twice as long.
const plotlyLoaded = new Promise((resolve) => {
  const source = new Blob(["//# allFunctionsCalledOnLoad\n", document.getElementById("plotly").text], {
    type: "text/javascript;charset=utf-8",
  });
  document.head.append(
    Object.assign(document.createElement("script"), { src: URL.createObjectURL(source), onload: resolve }),
  );
});
