// .ci/run lints every JavaScript file with this, but for those that are older than the linter. Add none to their list.
const js = require('@eslint/js');
const globals = require('globals');

const ui = 'internal/console/ui';

module.exports = [
  {
    ignores: [
      'dist',
      'integration/testdata/{clients/echo,sparkplug_tahu}.js',
      `${ui}/{frame,main,theme}.js`,
      `${ui}/lib/{api,app,chart,dialog,dom,fields,format,icons,list,preferences,query,route,toast,widgets}.js`,
      `${ui}/map/{details,geometry,graph,invitation,layout,words}.js`,
      `${ui}/pages/{charts,client,clients,cluster,drops,explain,explanation,history,map,rules,topic,topics}.js`,
      `${ui}/rules/{aside,change,editor,kinds,preview,progress,summary,trial,weights}.js`,
    ],
  },
  js.configs.recommended,
  {files: [`${ui}/**`], languageOptions: {globals: globals.browser}},
  {ignores: [`${ui}/**`], languageOptions: {globals: globals.node, sourceType: 'commonjs'}},
];
